// A model's tokenizer, with the tokens that start and end its texts.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "gpt2/options.hpp"
#include "text/codec.hpp"

namespace gpt2::text {

inline constexpr std::size_t max_end_tokens = 256;

/// A line for the log, about what was read or chosen.
struct Note {
  LogLevel level;
  std::string text;
};

struct Language {
  std::unique_ptr<const Codec> codec;
  std::optional<Token> start_token = {};  ///< Starts a text that has no prompt.
  std::vector<Token> end_tokens = {};     ///< Any of them ends a text.
  /// What the tokenizer puts around each whole text, such as [CLS] and [SEP]. `codec` adds neither.
  /// A text that is to be continued gets only the prefix.
  std::vector<Token> prefix = {};
  std::vector<Token> suffix = {};
  std::vector<Note> notes = {};
  /// Set if the model's files have a rule for generating that an engine does not apply. Then
  /// generating fails with this message. Scoring does not depend on such rules.
  std::string generation_refusal = {};

  bool is_end(Token token) const { return std::ranges::count(end_tokens, token) > 0; }
};

}  // namespace gpt2::text
