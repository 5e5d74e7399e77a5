#include "text/bpe.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

#include "base/failure.hpp"
#include "text/words.hpp"

namespace gpt2::text {
namespace {

/// Where the tokens of a word already lie in the output. Most words of a text are repeats, and a
/// word's tokens depend on its bytes alone, so copying them is exact for any vocabulary.
struct SeenWord {
  std::string_view word;
  std::size_t first_token = 0;
  std::size_t end_token = 0;
};

constexpr std::size_t max_seen_words = 1 << 14;

class BpeCodec final : public Codec {
 public:
  explicit BpeCodec(Bpe bpe) : bpe_(std::move(bpe)) {}

  void encode(std::string_view text, EncodeOptions options,
              std::vector<Token>& tokens) const override {
    bpe_.added.encode(text, options, tokens, [&](std::string_view plain) {
      if (bpe_.add_prefix_space && !plain.starts_with(' ')) {
        encode_words(std::string(1, ' ').append(plain), tokens);
      } else {
        encode_words(plain, tokens);
      }
    });
  }

  std::string_view bytes(Token token) const noexcept override {
    return bpe_.vocabulary.bytes(token);
  }

  int size() const noexcept override { return bpe_.vocabulary.size(); }

  std::optional<Token> end_of_text() const noexcept override {
    return bpe_.added.find(bpe_.end_of_text);
  }

  const Bpe* bpe() const noexcept override { return &bpe_; }

 private:
  void encode_words(std::string_view text, std::vector<Token>& tokens) const {
    Merger merger(bpe_.merges);
    std::vector<SeenWord> seen_words(std::bit_ceil(std::min(text.size() / 4, max_seen_words)));
    while (!text.empty()) {
      const std::string_view word = text.substr(0, first_word_size(text));
      text.remove_prefix(word.size());

      SeenWord& seen = seen_words[std::hash<std::string_view>{}(word) & (seen_words.size() - 1)];
      if (seen.word == word) {
        for (std::size_t i = seen.first_token; i < seen.end_token; ++i) tokens.push_back(tokens[i]);
        continue;
      }
      const std::size_t first = tokens.size();
      for (const char byte : word) tokens.push_back(token_of(static_cast<unsigned char>(byte)));
      tokens.resize(first + merger.merge(std::span(tokens).subspan(first)));
      seen = {.word = word, .first_token = first, .end_token = tokens.size()};
    }
  }

  Token token_of(unsigned byte) const {
    const Token token = bpe_.byte_tokens[byte];
    if (token == no_token) {
      fail(ErrorCode::invalid_input,
           "the text holds the byte 0x{:02X}, for which this model has neither a token nor an "
           "unk_token; leave that character out",
           byte);
    }
    return token;
  }

  Bpe bpe_;
};

}  // namespace

void find_byte_tokens(Bpe& bpe) {
  std::optional<Token> unknown = bpe.added.find(bpe.unknown);
  if (!unknown) unknown = bpe.vocabulary.find(bpe.unknown);
  for (std::size_t byte = 0; byte < bpe.byte_tokens.size(); ++byte) {
    const char text = static_cast<char>(byte);
    bpe.byte_tokens[byte] =
        bpe.vocabulary.find_bytes({&text, 1}).value_or(unknown.value_or(no_token));
  }
}

std::unique_ptr<Codec> make_codec(Bpe bpe) { return std::make_unique<BpeCodec>(std::move(bpe)); }

}  // namespace gpt2::text
