#include "engine/language.hpp"

namespace gpt2::engine {

void Language::check(Token token) const {
  if (token >= 0 && token < vocabulary) return;
  fail(ErrorCode::invalid_input, "token {} is not in the model's vocabulary, which is 0 to {}",
       token, vocabulary - 1);
}

Token Language::required_first_token() const {
  if (first_token) return *first_token;
  fail(ErrorCode::invalid_input,
       "this model has no token that starts a text; begin with some text of your own");
}

std::vector<Token> Language::tokens_of(std::string_view text, std::vector<Token> tokens,
                                       bool special_tokens) const {
  if (!text.empty() && !tokens.empty()) {
    fail(ErrorCode::invalid_input, "a request has both text and tokens; give one of them");
  }
  for (const Token token : tokens) check(token);
  codec->encode(text, {.special_tokens = special_tokens}, tokens);
  return tokens;
}

}  // namespace gpt2::engine
