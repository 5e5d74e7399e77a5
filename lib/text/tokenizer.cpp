#include "gpt2/tokenizer.hpp"

#include "base/failure.hpp"
#include "text/codec.hpp"

namespace gpt2 {
namespace {

const text::Codec& codec_of(const std::shared_ptr<const void>& codec) {
  return *static_cast<const text::Codec*>(codec.get());
}

}  // namespace

Result<std::vector<Token>> Tokenizer::encode(std::string_view text,
                                             EncodeOptions options) const noexcept {
  return guarded([&] {
    std::vector<Token> tokens;
    codec_of(codec_).encode(text, options, tokens);
    return tokens;
  });
}

Result<std::string> Tokenizer::decode(std::span<const Token> tokens) const noexcept {
  return guarded([&] {
    std::string text;
    text::Spacing spacing;
    for (const Token token : tokens) {
      if (token < 0 || token >= size()) {
        fail(ErrorCode::invalid_input, "token {} is not in the vocabulary, whose ids are 0 to {}",
             token, size() - 1);
      }
      text += codec_of(codec_).next_bytes(token, spacing);
    }
    return text;
  });
}

int Tokenizer::size() const noexcept { return codec_of(codec_).size(); }

}  // namespace gpt2
