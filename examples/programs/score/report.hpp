// The forms in which scores are written: a tab-separated table, JSON, and a shaded text.
#pragma once

#include <string>
#include <vector>

#include "batch/results.hpp"

namespace cli {

/// What a run's output holds beside the scores of tokens.
struct Report {
  bool words = false;   ///< The table has a row for each word, and not for each text.
  bool column = false;  ///< Each row of the input has several texts.
  bool id = false;
  bool entropy = false;
  bool joins_rows = false;  ///< Each word has a row of its own in the input.
  std::vector<std::string> other_columns = {};
};

std::string table_header(const Report& report);
void write_table_rows(const gpt2::Scores& scores, const Label& label, const Report& report,
                      const Write& write);

void write_json(const gpt2::Scores& scores, const Label& label, const Report& report,
                const Write& write);

/// Shows the text on the terminal, each token on a colour that deepens with its surprisal, and
/// then a legend.
void show_shaded(const gpt2::Scores& scores);

}  // namespace cli
