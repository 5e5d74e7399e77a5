// Scores a text: how surprising the model finds each word, and the whole.
#include <cstdio>
#include <gpt2/gpt2.hpp>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: surprisal MODEL TEXT\n", stderr);
    return 2;
  }
  // f32 gives the reference's numbers. The default, int8, is smaller and faster.
  auto engine = gpt2::Engine::open(argv[1], {.precision = gpt2::Precision::f32});
  if (!engine) {
    std::fprintf(stderr, "error: %s\n", engine.error().message.c_str());
    return 1;
  }

  // `bos` puts the start token first, so that the first word has a score too.
  const auto scores = engine->score({.text = argv[2], .bos = true, .words = true});
  if (!scores) {
    std::fprintf(stderr, "error: %s\n", scores.error().message.c_str());
    return 1;
  }
  for (const gpt2::Word& word : scores->words) {
    std::printf("%6.2f bits  %s\n", word.surprisal_bits,
                scores->text.substr(word.offset, word.size).c_str());
  }
  std::printf("perplexity %.2f\n", scores->perplexity);
}
