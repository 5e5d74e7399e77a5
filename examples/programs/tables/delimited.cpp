#include "tables/delimited.hpp"

#include <algorithm>
#include <optional>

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

/// Takes a quoted cell off `text`, up to its delimiter. Many programs write cells as they are, so
/// one that goes on after its second quote, as speech does, is left to be read as plain.
std::optional<std::string> take_quoted(std::string_view& text, char delimiter, Row& row) {
  const std::size_t open = text.find_first_not_of(' ');
  if (text[open] != '"') return {};
  std::size_t close = text.find('"', open + 1);
  while (close != nowhere && text[close + 1] == '"') close = text.find('"', close + 2);
  if (close == nowhere) {
    row.open_quote = row.may_go_on = true;
    return {};
  }
  const std::string_view inside = text.substr(open + 1, close - open - 1);
  const std::size_t end = text.find_first_not_of(' ', close + 1);
  if (text[end] != delimiter && text[end] != '\n') {
    if (inside.find('\n') != nowhere) row.open_quote = true;
    return {};
  }
  text.remove_prefix(end);
  return replaced(inside, "\"\"", "\"");
}

std::string take_plain(std::string_view& text, char delimiter) {
  const std::string_view cell = text.substr(0, text.find_first_of(std::string{delimiter, '\n'}));
  text.remove_prefix(cell.size());
  return std::string(cell);
}

/// A signed number and a lone sign are harmless, and must stay what they are.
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

Row first_row(std::string_view text, char delimiter) {
  Row row;
  std::string_view rest = text;
  for (bool ended = false; !ended; rest.remove_prefix(1)) {
    const std::optional<std::string> quoted = take_quoted(rest, delimiter, row);
    row.cells.push_back(without_padding(quoted ? *quoted : take_plain(rest, delimiter)));
    ended = rest.front() == '\n';
  }
  row.size = text.size() - rest.size();
  return row;
}

std::string tsv_cell(std::string_view text) {
  std::string cell = replaced(replaced(printable(text), "\t", "\\t"), "\n", "\\n");
  if (looks_like_formula(text)) cell = '\'' + cell;
  if (cell.find('"') == nowhere) return cell;
  return '"' + replaced(cell, "\"", "\"\"") + '"';
}

std::string unique_name(const std::string& name, std::span<const std::string> taken) {
  std::string unique = name;
  for (int number = 2; std::find(taken.begin(), taken.end(), unique) != taken.end(); ++number) {
    unique = concat(name, '_', number);
  }
  return unique;
}

}  // namespace cli
