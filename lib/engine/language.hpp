// What requests are checked against, and the checks that both kinds share.
#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/failure.hpp"
#include "text/language.hpp"

namespace gpt2::engine {

struct Language {
  std::shared_ptr<const text::Language> whole;
  const text::Codec* codec = nullptr;
  int vocabulary = 0;
  int context = 0;
  std::optional<Token> first_token;  ///< Starts a text that has no prompt.
  std::optional<Token> last_token;   ///< Ends a text.
  int textless_tokens = 0;           ///< They have logits, but are never drawn.

  // These fail as `invalid_input`.
  void check(Token token) const;
  Token required_first_token() const;
  /// From a request's text or its tokens, whichever it gave.
  std::vector<Token> tokens_of(std::string_view text, std::vector<Token> tokens,
                               bool special_tokens) const;
};

template <class Value>
void require(bool holds, std::string_view name, Value value, std::string_view range) {
  if (!holds) fail(ErrorCode::invalid_input, "{} is {}, but must be {}", name, value, range);
}

}  // namespace gpt2::engine
