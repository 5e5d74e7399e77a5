#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"

namespace gpt2::text {

/// Longest text of one token. Decoders size their buffers by it.
inline constexpr std::size_t max_token_bytes = 1024;

struct Bpe;

/// What a decoder must remember from one token to the next.
struct Spacing {
  bool at_start = true;  ///< A word that begins here needs no space before it.
};

/// One model's way between text and tokens. Immutable, so any thread may use it.
class Codec {
 public:
  virtual ~Codec() = default;

  /// Appends the tokens of `text`, which may be any bytes.
  virtual void encode(std::string_view text, EncodeOptions options,
                      std::vector<Token>& tokens) const = 0;

  /// Empty for a token without text, or out of range.
  virtual std::string_view bytes(Token token) const noexcept = 0;

  /// The bytes that the token adds to a text. SentencePiece puts a space before every word, which
  /// the first must lose.
  virtual std::string_view next_bytes(Token token, Spacing& /*spacing*/) const noexcept {
    return bytes(token);
  }

  /// For continuing a prompt. `text` is what it was encoded from, or empty.
  Spacing spacing_after(std::span<const Token> tokens, std::string_view text) const noexcept;

  /// One more than the highest token.
  virtual int size() const noexcept = 0;

  /// The token that the vocabulary's own files name as the end of a text.
  virtual std::optional<Token> end_of_text() const noexcept = 0;
  /// What a text without a prompt follows.
  virtual std::optional<Token> start_of_text() const noexcept { return end_of_text(); }

  /// Whether each token is one character, as in nanoGPT.
  virtual bool is_characters() const noexcept { return false; }

  /// Null unless it is a byte-level BPE.
  virtual const Bpe* bpe() const noexcept { return nullptr; }
};

}  // namespace gpt2::text
