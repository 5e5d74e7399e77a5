// The steps that come before a tokenizer's model, as the tokenizers library defines them.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "text/recipe.hpp"

namespace gpt2::text {

/// U+2581, which stands for a space in the vocabularies of SentencePiece and Metaspace.
inline constexpr std::string_view space_mark = "\xE2\x96\x81";

/// Bytes that are not UTF-8 stay as they are.
std::string normalize(std::span<const Normalization> steps, std::string_view text);

/// `starts_text` tells that nothing comes before the word in the whole text.
using WordVisitor = std::function<void(std::string_view word, bool starts_text)>;

/// Applies `recipe.splits`. No word is empty.
void split_words(const Recipe& recipe, std::string_view text, bool starts_text,
                 const WordVisitor& visit);

/// Whether a word that starts there should get a space before it.
constexpr bool wants_prefix_space(const Recipe& recipe, bool starts_text) {
  return recipe.prefix_space == Recipe::Prefix::all ||
         (recipe.prefix_space == Recipe::Prefix::first && starts_text);
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

}  // namespace gpt2::text
