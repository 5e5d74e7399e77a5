// Turns a request's text into tokens that the model has, for generation and scoring alike.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/failure.hpp"
#include "text/language.hpp"

namespace gpt2::sampling {

/// Its functions fail as `invalid_input`.
struct Encoder {
  Encoder(const text::Language& model_language, int embedding_rows);

  void check(Token token) const;
  Token start_token() const;
  std::vector<Token> encode(std::string_view text, bool special_tokens) const;
  /// From a request's text or its tokens, whichever it gave.
  std::vector<Token> tokens_of(std::string_view text, std::vector<Token> tokens,
                               bool special_tokens) const;
  /// The tokens that `text` has where it follows `before`. If one token would span the two, they
  /// are those that it has alone.
  std::vector<Token> encode_after(std::string_view before, std::string_view text,
                                  bool special_tokens) const;

  const text::Language& language;
  const text::Codec& codec;
  int vocabulary;  ///< The model's, which may be padded, or lack the tokenizer's last token.
  int drawable;    ///< Tokens that both have.
  std::vector<Token> end_tokens;     ///< Those that are drawable.
  bool has_textless_tokens = false;  ///< Among the drawable. They are ruled out when drawn.
};

template <class Value>
void require(bool holds, std::string_view name, Value value, std::string_view range) {
  if (!holds) fail(ErrorCode::invalid_input, "{} is {}, but must be {}", name, value, range);
}

}  // namespace gpt2::sampling
