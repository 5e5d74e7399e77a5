#include "sampling/encoder.hpp"

#include <algorithm>
#include <string>

namespace gpt2::sampling {

Encoder::Encoder(const text::Language& model_language, int embedding_rows)
    : language(model_language),
      codec(*language.codec),
      vocabulary(embedding_rows),
      drawable(std::min(vocabulary, codec.size())),
      end_tokens(language.end_tokens) {
  std::erase_if(end_tokens, [&](Token token) { return token >= drawable; });
  for (Token token = 0; token < drawable; ++token) {
    has_textless_tokens = has_textless_tokens || codec.bytes(token).empty();
  }
}

void Encoder::check(Token token) const {
  if (token >= 0 && token < vocabulary) return;
  if (!codec.bytes(token).empty()) {
    fail(ErrorCode::invalid_input,
         "the tokenizer's token {}, '{}', is not in the model's vocabulary, which is 0 to {}; "
         "leave it out of the text",
         token, codec.bytes(token), vocabulary - 1);
  }
  fail(ErrorCode::invalid_input, "token {} is not in the model's vocabulary, which is 0 to {}",
       token, vocabulary - 1);
}

Token Encoder::start_token() const {
  if (language.start_token && *language.start_token < vocabulary) return *language.start_token;
  fail(ErrorCode::invalid_input,
       "this model has no token that starts a text; begin with some text of your own");
}

std::vector<Token> Encoder::encode(std::string_view text, bool special_tokens) const {
  std::vector<Token> tokens;
  codec.encode(text, {.special_tokens = special_tokens}, tokens);
  for (const Token token : tokens) check(token);
  return tokens;
}

std::vector<Token> Encoder::tokens_of(std::string_view text, std::vector<Token> tokens,
                                      bool special_tokens) const {
  if (tokens.empty()) return encode(text, special_tokens);
  if (!text.empty()) {
    fail(ErrorCode::invalid_input, "a request has both text and tokens; give one of them");
  }
  for (const Token token : tokens) check(token);
  return tokens;
}

std::vector<Token> Encoder::encode_after(std::string_view before, std::string_view text,
                                         bool special_tokens) const {
  const std::vector<Token> start = encode(before, special_tokens);
  std::vector<Token> whole = encode(std::string(before).append(text), special_tokens);
  if (whole.size() <= start.size() || !std::equal(start.begin(), start.end(), whole.begin())) {
    return encode(text, special_tokens);
  }
  whole.erase(whole.begin(), whole.begin() + std::ssize(start));
  return whole;
}

}  // namespace gpt2::sampling
