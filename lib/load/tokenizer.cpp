#include "gpt2/tokenizer.hpp"

#include "base/failure.hpp"
#include "formats/checkpoint.hpp"
#include "formats/files/files.hpp"
#include "text/language.hpp"

namespace gpt2 {
namespace {

const text::Language* typed(const std::shared_ptr<const void>& language) {
  return static_cast<const text::Language*>(language.get());
}

std::shared_ptr<const text::Language> open_language(const Location& location,
                                                    const std::filesystem::path& base = {}) {
  return std::make_shared<text::Language>(formats::read_language(location, base));
}

}  // namespace

Result<Tokenizer> Tokenizer::open(const std::filesystem::path& path) noexcept {
  return guarded([&] { return Tokenizer(open_language(locate(path))); });
}

Result<Tokenizer> Tokenizer::open(const std::filesystem::path& path,
                                  const std::filesystem::path& base) noexcept {
  return guarded([&] { return Tokenizer(open_language(locate(path), base)); });
}

Result<Tokenizer> Tokenizer::open(std::span<const ModelFile> model) noexcept {
  return guarded([&] { return Tokenizer(open_language(locate(model))); });
}

Result<std::vector<Token>> Tokenizer::encode(std::string_view text,
                                             EncodeOptions options) const noexcept {
  return guarded([&] {
    if (!language_) fail(ErrorCode::invalid_input, "this tokenizer is not open");
    const text::Language& language = *typed(language_);
    std::vector<Token> tokens;
    if (options.whole_text) tokens = language.prefix;
    language.codec->encode(text, options, tokens);
    if (options.whole_text)
      tokens.insert(tokens.end(), language.suffix.begin(), language.suffix.end());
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
      text += typed(language_)->codec->next_bytes(token, spacing);
    }
    return text;
  });
}

std::string_view Tokenizer::bytes(Token token) const noexcept {
  return language_ ? typed(language_)->codec->bytes(token) : std::string_view();
}

int Tokenizer::size() const noexcept { return language_ ? typed(language_)->codec->size() : 0; }
std::optional<Token> Tokenizer::start_token() const noexcept {
  return language_ ? typed(language_)->start_token : std::nullopt;
}
std::span<const Token> Tokenizer::end_tokens() const noexcept {
  return language_ ? std::span(typed(language_)->end_tokens) : std::span<const Token>();
}

}  // namespace gpt2
