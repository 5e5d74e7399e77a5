// Cells between delimiters, as spreadsheets write and read them.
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
  bool open_quote = false;         ///< A quoted cell has no proper end, and was read as plain.
  bool may_go_on = false;          ///< That end may be in text that is still to come.
};

/// The first row of `text`, which ends in a newline.
Row first_row(std::string_view text, char delimiter);

/// The text as one cell of a tab-separated line, with nothing in it that a terminal or a
/// spreadsheet would obey.
std::string tsv_cell(std::string_view text);

/// `name`, with a number added if it is `taken`.
std::string unique_name(const std::string& name, std::span<const std::string> taken);

}  // namespace cli
