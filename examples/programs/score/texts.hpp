// From `score`'s flags and input lines to requests, with warnings about likely mistakes in them.
#pragma once

#include <deque>
#include <optional>
#include <string>

#include "batch/batch_file.hpp"
#include "gpt2/request.hpp"

namespace cli {

/// What the flags say about every text.
struct TextFlags {
  gpt2::ScoreRequest request;
  std::optional<std::string> context;
  StimulusColumns columns;
  std::string separator = " ";  ///< Between the cells that make up one text.
};

gpt2::ScoreRequest request_for(std::string text, const TextFlags& flags);
/// Fails if the line is bad.
gpt2::ScoreRequest request_for(const BatchLine& line, const TextFlags& flags);

/// Warns if a table's first rows hold one word each, and nothing gives those words a context.
void warn_of_single_words(const std::deque<BatchLine>& rows, const TextFlags& flags);

}  // namespace cli
