// Offers three ways to go on from a text that may end in the middle of a word.
#include <array>
#include <gpt2/gpt2.hpp>
#include <iostream>
#include <string>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: autocomplete MODEL TEXT\n";
    return 2;
  }
  constexpr int count = 3;
  auto engine = gpt2::Engine::open(argv[1], {.batch_size = count});
  if (!engine) {
    std::cerr << "error: " << engine.error().message << '\n';
    return 1;
  }

  // An editor keeps the engine, and asks after each key. Only the text's new end is computed.
  const gpt2::Request request = {
      .prompt = argv[2],
      .max_tokens = 6,
      .stop = {"\n"},
      .temperature = 0,
      .samples = count,
      .end_at_sentence = true,
      .heal = true,      // The model may finish the last word.
      .distinct = true,  // The suggestions start differently.
  };
  std::array<std::string, count> suggestions;
  for (const gpt2::Event& event : engine->stream(request)) {
    if (event.error != nullptr) {
      std::cerr << "error: " << event.error->message << '\n';
      return 1;
    }
    suggestions.at(event.sample) += event.text;
  }
  for (const std::string& suggestion : suggestions) {
    std::cout << argv[2] << '[' << suggestion << "]\n";
  }
}
