// All the tokenizers' files, nanoGPT's meta.pkl among them.
#include <cstdlib>
#include <vector>

#include "base/failure.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "fuzz/harness.hpp"

void gpt2::fuzz::run(std::string_view input) {
  const auto folder = folder_of(unpack(input));
  std::unique_ptr<text::Codec> codec;
  within_its_bound([&] {
    const std::uint64_t bound = formats::codec_memory_bound(*folder);
    codec = formats::load_codec(*folder);
    return bound;
  });
  if (!codec) return;

  for (const std::string_view text : {std::string_view("ab<|endoftext|>c"), input.substr(0, 200)}) {
    std::vector<Token> tokens;
    try {
      codec->encode(text, {}, tokens);
    } catch (const Failure& failure) {
      if (failure.error().code != ErrorCode::invalid_input) throw;
    }
    for (const Token token : tokens) {
      if (token < 0 || token >= codec->size()) std::abort();
      if (codec->bytes(token).size() > text::max_token_bytes) std::abort();
    }
  }
}
