#include "tables/table.hpp"

#include <algorithm>
#include <utility>

#include "system/signals.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr std::size_t most_head_lines = 64;
/// How far a closing quote is looked for. Excel's cells hold 32,767 characters.
constexpr std::size_t most_row_bytes = std::size_t{256} * 1024;

bool all_empty(std::span<const std::string> cells, std::size_t from = 0) {
  cells = cells.subspan(std::min(from, cells.size()));
  return std::all_of(cells.begin(), cells.end(), [](const auto& cell) { return cell.empty(); });
}

}  // namespace

Table::Table(TextFile& file, const std::string& column) : file_(file) {
  header_ = read_header(column);
  take_lines(header_.start);
  say(Level::info, concat("the header is on line ", line_number_, " of ", file_.name()));
  const std::size_t header_line = line_number_;
  check_text(take_lines(header_.end - header_.start), concat(file_.name(), ", line ", header_line));

  const std::vector<std::size_t> places = places_of(column, header_.names);
  if (places.size() > 1) {
    fail(ErrorCode::invalid_input, file_.name(), " has ", places.size(), " columns named \"",
         column, "\"; rename all but one");
  }
  text_column_ = places.front();
  for (std::size_t place = 0; !all_empty(header_.names, place); ++place) {
    if (place == text_column_) continue;
    const std::string& name = header_.names[place];
    other_columns_.push_back(
        unique_name(name.empty() ? concat("column_", place + 1) : name, other_columns_));
  }
}

std::optional<Table::Record> Table::next(std::chrono::milliseconds patience) {
  while (!unread_.empty() || read_line(patience)) {
    Row row = first_row(unread_, header_.delimiter);
    if (row.may_go_on && unread_.size() < most_row_bytes && !file_.ended()) {
      if (read_line(patience) || file_.ended()) continue;
      return {};
    }
    Record record{.line_number = line_number_};
    const std::string lines = take_lines(row.size);
    // `cat` joins tables with their headers.
    const bool header_again = !other_columns_.empty() && row.cells == header_.names;
    if (header_again || all_empty(row.cells)) continue;
    try {
      check(row, lines);
      if (may_be_several(row, lines)) {
        const Subject subject(concat("line ", record.line_number));
        say_once(Level::warning,
                 "a quoted cell takes in a line that looks like a row; if its quote is part of the "
                 "text, put the cell in quotes, and double its own");
      }
      fill(record, std::move(row.cells));
    } catch (const Failure& failure) {
      record.fault = failure.what();
    }
    return record;
  }
  return {};
}

bool Table::read_line(std::chrono::milliseconds patience) {
  const std::optional<std::string> line = file_.read_line(patience);
  if (line) unread_ += *line + '\n';
  return line.has_value();
}

std::string Table::take_lines(std::size_t size) {
  std::string lines = unread_.substr(0, size);
  unread_.erase(0, size);
  line_number_ += static_cast<std::size_t>(std::count(lines.begin(), lines.end(), '\n'));
  return lines;
}

TableHeader Table::read_header(const std::string& column) {
  const auto head_is_whole = [&] {
    return file_.ended() || file_.line_number() >= most_head_lines;
  };
  do {
    while (!head_is_whole() && read_line(std::chrono::milliseconds(100))) continue;
    check_interrupt();
    if (std::optional<TableHeader> header = find_header(unread_, column)) return *header;
  } while (!head_is_whole());

  check_text(unread_, file_.name());
  const std::string columns = list_columns(unread_);
  if (columns.empty()) fail(ErrorCode::invalid_input, file_.name(), " is empty: it has no header");
  fail(ErrorCode::invalid_input, file_.name(),
       column.empty() ? " is a table" : " has no column \"" + column + '"',
       "; give --column with one of ", columns);
}

void Table::check(const Row& row, std::string_view lines) const {
  check_text(lines);
  if (row.open_quote) {
    fail(ErrorCode::invalid_input,
         "a cell opens a quote and does not close it; put the cell in quotes, and double its own");
  }
  if (!all_empty(row.cells, header_.names.size())) {
    fail(ErrorCode::invalid_input, "the row has ", row.cells.size(), " cells, and the header ",
         header_.names.size(), "; put quotes around a cell that holds the delimiter");
  }
}

/// A stray quote at a cell's start, and another at a later cell's end, join the rows between them.
bool Table::may_be_several(const Row& row, std::string_view lines) const {
  const auto holds_delimiter_and_break = [&](const std::string& cell) {
    return cell.find('\n') != std::string::npos &&
           cell.find(header_.delimiter) != std::string::npos;
  };
  if (std::none_of(row.cells.begin(), row.cells.end(), holds_delimiter_and_break)) return false;
  for (lines.remove_prefix(lines.find('\n') + 1); !lines.empty();) {
    const std::string_view line = lines.substr(0, lines.find('\n') + 1);
    if (first_row(line, header_.delimiter).cells.size() > other_columns_.size()) return true;
    lines.remove_prefix(line.size());
  }
  return false;
}

void Table::fill(Record& record, std::vector<std::string> cells) const {
  const std::size_t width = other_columns_.size() + 1;
  if (!all_empty(cells, width)) {
    const Subject subject(concat("line ", record.line_number));
    say_once(Level::warning, "cells beyond the last column that has a name are left out");
  }
  cells.resize(width);
  record.text = std::move(cells[text_column_]);
  cells.erase(cells.begin() + static_cast<std::ptrdiff_t>(text_column_));
  for (std::size_t place = 0; place < cells.size(); ++place) {
    record.others.push_back({other_columns_[place], std::move(cells[place])});
  }
}

}  // namespace cli
