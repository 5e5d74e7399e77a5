// All the tokenizers' files, nanoGPT's meta.pkl among them.
#include <algorithm>
#include <cstdlib>
#include <vector>

#include "base/failure.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "fuzz/harness.hpp"

void gpt2::fuzz::run(std::string_view input) {
  const auto folder = folder_of(unpack(input));
  std::unique_ptr<const text::Codec> codec;
  within_its_bound([&] {
    const auto named = formats::with_named_tokenizer({folder, "named"});
    const formats::TokenizerFiles files(named ? *named : *folder);
    codec = formats::settle_language(files, *folder, std::nullopt).codec;
    // The configs are walked before the tables are made.
    return std::max<std::uint64_t>(files.memory_bound(), json::walk_bytes + (64 << 10));
  });
  if (!codec) return;

  for (const std::string_view text : {std::string_view("ab<|endoftext|>c"), input.substr(0, 200)}) {
    std::vector<Token> tokens;
    try {
      codec->encode(text, {}, tokens);
    } catch (const Failure& failure) {
      if (failure.error().code != ErrorCode::invalid_input) throw;
    }
    text::Spacing spacing = codec->spacing_after(tokens, text);
    for (const Token token : tokens) {
      if (token < 0 || token >= codec->size()) std::abort();
      if (codec->next_bytes(token, spacing).size() > text::max_token_bytes) std::abort();
    }
  }
}
