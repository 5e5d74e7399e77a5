#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"

namespace gpt2::text {

/// Longest text of one token. Decoders size their buffers by it.
inline constexpr std::size_t max_token_bytes = 1024;
inline constexpr int token_bits = 20;
/// The most tokens, merges or added tokens in a vocabulary. Every id is below it.
inline constexpr std::size_t max_entries = std::size_t{1} << token_bits;
/// The most tokens that a tokenizer may put before a text, or after it.
inline constexpr std::size_t max_affix_tokens = 16;

inline constexpr Token no_token = -1;

struct Lexicon;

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

  /// A token's usual spelling in the middle of a text. Empty if it has none, or is out of range.
  virtual std::string_view bytes(Token token) const noexcept = 0;

  /// What the token adds to a text: its `bytes`, less a first space where none belongs, as at the
  /// start of a text or after a Chinese character.
  virtual std::string_view next_bytes(Token token, Spacing& /*spacing*/) const noexcept {
    return bytes(token);
  }

  /// For continuing a prompt. `text` is what it was encoded from, or empty.
  Spacing spacing_after(std::span<const Token> tokens, std::string_view text) const noexcept;

  /// One more than the highest token.
  virtual int size() const noexcept = 0;

  /// Its tables. Null where each token is one character, as in nanoGPT.
  virtual const Lexicon* lexicon() const noexcept { return nullptr; }
};

}  // namespace gpt2::text
