// Lets characters talk at once, from 2 ms of each frame on the game's own thread.
#include <chrono>
#include <gpt2/gpt2.hpp>
#include <iostream>
#include <map>
#include <string>
#include <thread>

using namespace std::chrono_literals;

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: game_loop MODEL PROMPT...\n";
    return 2;
  }
  auto engine = gpt2::Engine::open(argv[1], {.batch_size = 4, .threads = 2});
  if (!engine) {
    std::cerr << "error: " << engine.error().message << '\n';
    return 1;
  }

  std::map<gpt2::RequestId, std::string> bubbles;
  for (int speaker = 2; speaker < argc; ++speaker) {
    const auto id =
        engine->submit({.prompt = argv[speaker], .max_tokens = 20, .seed = 7, .stop = {"\n"}});
    if (!id) {
      std::cerr << "error: " << id.error().message << '\n';
      return 1;
    }
    bubbles[*id] = argv[speaker];
  }

  while (!engine->idle()) {
    // This returns on time, even in the middle of a token, and allocates nothing.
    for (const gpt2::Event& event : engine->step(2ms)) {
      std::string& bubble = bubbles[event.request];
      bubble += event.error != nullptr ? event.error->message : event.text;
      if (event.finish) std::cout << bubble << '\n';
    }
    std::this_thread::sleep_for(14ms);  // A real game draws its frame here.
  }
}
