#include "tables/delimited.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "files/utf8.hpp"
#include "terminal/format.hpp"

namespace cli {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (std::size_t at = text.find(from); at != nowhere; at = text.find(from)) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

/// Text that is pasted from a web page brings no-break spaces.
std::string without_padding(std::string_view cell) {
  constexpr std::string_view no_break_space = "\xC2\xA0";
  for (std::size_t before = nowhere; cell.size() != before;) {
    before = cell.size();
    cell = trimmed(cell);
    if (cell.starts_with(no_break_space)) cell.remove_prefix(no_break_space.size());
    if (cell.ends_with(no_break_space)) cell.remove_suffix(no_break_space.size());
  }
  return std::string(cell);
}

/// A row, as it reads with one way of writing a quote inside a quoted cell.
class RowReader {
 public:
  /// `inner_quote` is two quotes, or a backslash and a quote.
  RowReader(std::string_view text, char delimiter, std::span<const std::size_t> word_places,
            std::string_view inner_quote)
      : rest_(text), delimiter_(delimiter), inner_quote_(inner_quote) {
    for (bool ended = false; !ended; rest_.remove_prefix(1)) {
      const bool word = std::count(word_places.begin(), word_places.end(), row.cells.size()) > 0;
      const std::optional<std::string> quoted = take_quoted(word);
      row.cells.push_back(without_padding(quoted ? *quoted : take_plain()));
      ended = rest_.front() == '\n';
    }
    row.size = text.size() - rest_.size();
  }

  Row row;
  int stray_quotes = 0;  ///< Cells that hold a quote and are not quoted properly.
  bool has_inner_quote = false;

 private:
  std::size_t find_close(std::string_view text, std::size_t open) {
    for (std::size_t at = text.find('"', open + 1); at != nowhere; at = text.find('"', at + 1)) {
      if (text.substr(inner_quote_[0] == '"' ? at : at - 1, 2) != inner_quote_) return at;
      if (inner_quote_[0] == '"') ++at;
      has_inner_quote = true;
    }
    return nowhere;
  }

  /// Gives nothing for a cell that goes on after its closing quote, as in `"Stop," he said`. Many
  /// programs write such a cell without quoting it, so it is read as plain.
  std::optional<std::string> take_quoted(bool word) {
    const std::size_t open = rest_.find_first_not_of(' ');
    if (rest_[open] != '"') return {};
    const std::size_t close = find_close(word ? rest_.substr(0, rest_.find('\n')) : rest_, open);
    if (close == nowhere) {
      if (!word) row.open_quote = row.may_go_on = true;
      return {};
    }
    const std::string_view inside = rest_.substr(open + 1, close - open - 1);
    const std::size_t end = rest_.find_first_not_of(' ', close + 1);
    if (rest_[end] != delimiter_ && rest_[end] != '\n') {
      if (inside.find('\n') != nowhere) row.open_quote = true;
      return {};
    }
    rest_.remove_prefix(end);
    return replaced(inside, inner_quote_, "\"");
  }

  std::string take_plain() {
    std::string cell(rest_.substr(0, rest_.find_first_of(std::string{delimiter_, '\n'})));
    rest_.remove_prefix(cell.size());
    if (cell.find('"') != nowhere) ++stray_quotes;
    return cell;
  }

  std::string_view rest_;
  char delimiter_;
  std::string_view inner_quote_;
};

/// A signed number or a lone sign is not a formula, and must not be changed.
bool looks_like_formula(std::string_view text) {
  text = trimmed(text);
  if (text.size() < 2 || text.find_first_of("=+-@") != 0) return false;
  if (text[0] == '=' || text[0] == '@') return true;
  const std::size_t exponent = std::min(text.find_first_of("eE"), text.size());
  return exponent == 1 ||
         text.substr(0, exponent).find_first_not_of("0123456789.,%", 1) != nowhere ||
         text.find_first_not_of("0123456789+-", exponent + 1) != nowhere;
}

}  // namespace

Row first_row(std::string_view text, char delimiter, std::span<const std::size_t> word_places) {
  // Spreadsheets double a quote inside a cell, and R's `write.table` puts a backslash before it.
  // A backslash may also end a cell, so the row takes the reading that leaves fewer quotes astray.
  RowReader doubled(text, delimiter, word_places, R"("")");
  if (doubled.stray_quotes == 0) return std::move(doubled.row);
  RowReader escaped(text, delimiter, word_places, R"(\")");
  if (!escaped.has_inner_quote) return std::move(doubled.row);
  const bool better = escaped.stray_quotes < doubled.stray_quotes && !escaped.row.open_quote;
  const bool may_go_on = doubled.row.may_go_on || escaped.row.may_go_on;
  Row row = std::move(better ? escaped.row : doubled.row);
  row.may_go_on = may_go_on;
  return row;
}

std::string tsv_cell(std::string_view text) {
  std::string cell = replaced(replaced(printable(text), "\t", "\\t"), "\n", "\\n");
  if (looks_like_formula(text)) cell = '\'' + cell;
  if (cell.find('"') == nowhere) return cell;
  return '"' + replaced(cell, "\"", "\"\"") + '"';
}

void number_repeats(std::vector<std::string>& names) {
  std::map<std::string, int> uses;
  for (std::string& name : names) {
    const std::string stem = name;
    while (uses.contains(name)) name = fmt::format("{}_{}", stem, ++uses[stem]);
    uses[name] = 1;
  }
}

}  // namespace cli
