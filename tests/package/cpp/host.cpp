#include <cstdio>
#include <gpt2/gpt2.hpp>

int main(int /*argc*/, char** argv) {
  auto engine = gpt2::Engine::open(argv[1], {.precision = gpt2::Precision::f32});
  if (!engine) {
    std::fprintf(stderr, "error: %s\n", engine.error().message.c_str());
    return 1;
  }
  for (const auto& event : engine->stream({.prompt = argv[2], .max_tokens = 8, .temperature = 0})) {
    std::fwrite(event.text.data(), 1, event.text.size(), stdout);
  }
}
