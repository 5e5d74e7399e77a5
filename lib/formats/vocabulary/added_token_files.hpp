// The small files that transformers saves beside a vocabulary.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "formats/encodings/json.hpp"
#include "formats/files/source.hpp"
#include "text/lexicon.hpp"

namespace gpt2::formats {

/// Reads tokenizer_config.json, or special_tokens_map.json, which holds a part of the same.
/// Returns whether it lists the added tokens: then older files are out of date.
bool read_tokenizer_config(const Source& file, text::Lexicon& lexicon);

/// Reads added_tokens.json.
void read_added_tokens(const Source& file, text::Lexicon& lexicon);

/// Reads the added tokens of a tokenizer.json, and nothing else of it.
void read_only_added_tokens(const Source& file, text::Lexicon& lexicon);

/// Gathers objects such as `{"content": "<pad>", "lstrip": true}` from a walk, field by field.
class TokenObjectReader {
 public:
  TokenObjectReader(const Source& file, text::AddedTokens& added) : file_(file), added_(added) {}

  /// `path` leads to the field, two or three steps deep. A new object starts out as `defaults`.
  void read(json::Path path, const json::Value& value, const text::AddedTokens::Mention& defaults);

  /// Call after the walk.
  void finish();

 private:
  const Source& file_;
  text::AddedTokens& added_;
  std::optional<std::pair<std::size_t, std::size_t>> place_;
  std::string text_;
  text::AddedTokens::Mention mention_;
};

/// These fail, naming the setting at `path`, if it has another type. Null is false, or empty.
bool flag_of(json::Path path, const json::Value& value, const Source& file);
std::string_view token_text_of(json::Path path, const json::Value& value, const Source& file);

}  // namespace gpt2::formats
