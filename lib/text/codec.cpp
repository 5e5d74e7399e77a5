#include "text/codec.hpp"

#include <algorithm>
#include <string>

#include "base/failure.hpp"
#include "text/lexicon.hpp"
#include "text/normalizer.hpp"
#include "text/windows.hpp"
#include "text/words.hpp"

namespace gpt2::text {

Spacing Codec::spacing_after(std::span<const Token> tokens, std::string_view text) const noexcept {
  const auto is_marker = [this](Token token) {
    return lexicon() != nullptr && lexicon()->recipe.model != Recipe::Model::sentencepiece &&
           token != lexicon()->unknown && lexicon()->added.is_special(token);
  };
  // After a start token or a prefix alone, the next word is the text's first.
  if (tokens.size() <= max_affix_tokens && std::ranges::all_of(tokens, is_marker)) return {};

  Spacing spacing;
  std::string_view last;
  for (const Token token : tokens) last = next_bytes(token, spacing);
  // If encoding dropped the prompt's last space, the next word needs no second one.
  const auto ends_in_space = [](std::string_view some) {
    return without_last_spaces(some) != some;
  };
  if (ends_in_space(text) && !ends_in_space(last)) return {};
  return spacing;
}

std::uint64_t Lexicon::memory_bytes(const Capacity& capacity) {
  return Vocabulary::memory_bytes(capacity.vocabulary) + Merges::memory_bytes(capacity.merges) +
         AddedTokens::memory_bytes(capacity.added);
}

Lexicon::Lexicon(Recipe how, const Capacity& capacity)
    : recipe(std::move(how)),
      vocabulary(recipe, capacity.vocabulary),
      merges(capacity.merges),
      added(capacity.added) {}

void Lexicon::finish() {
  for (std::size_t byte = 0; byte < byte_tokens.size(); ++byte) {
    const char text = static_cast<char>(byte);
    const auto form = recipe.byte_fallback ? Vocabulary::Form::byte : Vocabulary::Form::spelled;
    byte_tokens[byte] = vocabulary.find({{&text, 1}, form}).value_or(no_token);
  }
  added.normalize(recipe.normalizer);
}

void SubwordCodec::encode(std::string_view text, EncodeOptions options,
                          std::vector<Token>& tokens) const {
  const Recipe& recipe = lexicon_.recipe;
  const bool special = options.special_tokens && !recipe.split_special_tokens;
  // GPT-2's own tokenizer makes no copy of a text, so it needs no windows.
  const bool in_place = recipe.model == Recipe::Model::byte_bpe && recipe.normalizer.empty() &&
                        recipe.prefix_space == Recipe::Prefix::none;

  lexicon_.added.encode(text, /*normalized=*/false, special, tokens, [&](std::string_view stretch) {
    const auto encode_window = [&](std::string_view window, std::vector<Token>& into) {
      std::string normal;
      if (!recipe.normalizer.empty()) window = normal = normalize(recipe.normalizer, window);
      lexicon_.added.encode(
          window, /*normalized=*/true, special, into, [&](std::string_view plain) {
            encode_plain(plain, stretch.data() == text.data() && plain.data() == window.data(),
                         into);
          });
    };
    if (in_place) return encode_window(stretch, tokens);
    encode_in_windows(stretch, encode_window, tokens);
  });
}

}  // namespace gpt2::text
