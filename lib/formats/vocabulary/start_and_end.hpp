#pragma once

#include <optional>

#include "formats/files/source.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "text/language.hpp"

namespace gpt2::formats {

/// Reads the tokenizer, and settles the tokens that start and end a text from it and from the
/// model's generation_config.json and config.json. A token beyond the embedding's `rows` is never
/// chosen. Without `rows`, config.json gives their number.
text::Language settle_language(const TokenizerFiles& tokenizer, const Folder& model,
                               std::optional<int> rows);

}  // namespace gpt2::formats
