// Prints a text as the model writes it.
#include <gpt2/gpt2.hpp>
#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: stream MODEL PROMPT\n";
    return 2;
  }
  auto engine = gpt2::Engine::open(argv[1], {.memory = gpt2::MiB(256)});
  if (!engine) {
    std::cerr << "error: " << engine.error().message << '\n';
    return 1;
  }

  std::cout << argv[2];
  // The same seed gives the same text on every CPU. Leave it out for a new text each time.
  for (const gpt2::Event& event :
       engine->stream({.prompt = argv[2], .max_tokens = 40, .seed = 7})) {
    if (event.error != nullptr) {
      std::cerr << "error: " << event.error->message << '\n';
      return 1;
    }
    std::cout << event.text << std::flush;
  }
  std::cout << '\n';
}
