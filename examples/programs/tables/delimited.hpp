// Cells between delimiters, as spreadsheets and R write and read them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cli {

/// For a table of one column, whose cells may hold any mark.
inline constexpr char no_delimiter = '\n';

struct Row {
  std::vector<std::string> cells;  ///< Without their quotes and the spaces around them.
  std::size_t size = 0;            ///< In bytes, with its line ends.
  bool open_quote = false;  ///< A cell's quote is not closed properly, so it was read as plain.
  bool may_go_on = false;   ///< The closing quote may be in text that is still to come.
};

/// The first row of `text`, which ends in a newline. The cells at `word_places` hold single words,
/// which often start with a quote that a later row closes. Such a cell never spans lines.
Row first_row(std::string_view text, char delimiter, std::span<const std::size_t> word_places = {});

/// The text as one cell of a tab-separated line, with nothing in it that a terminal or a
/// spreadsheet would obey.
std::string tsv_cell(std::string_view text);

/// Adds a number to each name that an earlier one has taken.
void number_repeats(std::vector<std::string>& names);

}  // namespace cli
