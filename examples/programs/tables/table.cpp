#include "tables/table.hpp"

#include <algorithm>
#include <utility>

#include "system/process.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr std::size_t most_head_lines = 64;
constexpr std::size_t most_head_bytes = std::size_t{1} << 20U;

bool all_empty(std::span<const std::string> cells, std::size_t from = 0) {
  cells = cells.subspan(std::min(from, cells.size()));
  return std::all_of(cells.begin(), cells.end(), [](const auto& cell) { return cell.empty(); });
}

}  // namespace

Table::Table(TextFile& file, const std::string& column) : file_(file) {
  header_ = read_header(column);
  take_lines(header_.start);
  say(Level::info, fmt::format("the header is on line {} of {}", line_number_, file_.name()));
  const std::string place = fmt::format("{}, line {}", file_.name(), line_number_);
  check_text(take_lines(header_.end - header_.start), place);
  width_ = header_.names.size();
  while (header_.names[width_ - 1].empty()) --width_;
}

std::size_t Table::place_of(const std::string& column, std::string_view flag) const {
  const std::vector<std::size_t> places = places_of(column, header_.names);
  if (places.empty()) {
    fail(ErrorCode::invalid_input, R"({} has no column "{}"; give {} with one of {})", file_.name(),
         column, flag, list_names(names()));
  }
  if (places.size() > 1) {
    fail(ErrorCode::invalid_input, R"({} has {} columns named "{}"; rename all but one)",
         file_.name(), places.size(), column);
  }
  return places.front();
}

std::optional<Table::Record> Table::next(std::chrono::milliseconds patience) {
  while (!stopped_ && (!unread().empty() || read_line(patience))) {
    Row row = first_row(unread(), header_.delimiter, word_places_);
    if (row.may_go_on && (unread().size() > most_line_bytes || !last_fault_.empty())) {
      return stop(fmt::format("a cell's quote is not closed within {}, the limit for a row",
                              size_text(most_line_bytes)));
    }
    if (row.may_go_on && !all_read()) {
      if (read_more(patience) || all_read()) continue;
      return {};
    }
    Record record{.line_number = line_number_};
    const std::string_view lines = take_lines(row.size);
    // `cat` joins tables with their headers.
    const bool header_again = width_ > 1 && row.cells == header_.names;
    if (header_again || all_empty(row.cells)) continue;
    try {
      check(row, lines, record.line_number);
    } catch (const Failure& failure) {
      record.fault = failure.what();
    }
    record.cells = std::move(row.cells);
    record.cells.resize(width_);
    return record;
  }
  if (stopped_ || last_fault_.empty()) return {};
  return stop(last_fault_);
}

bool Table::read_line(std::chrono::milliseconds patience) {
  if (all_read()) return false;
  try {
    const std::optional<std::string> line = file_.read_line(patience);
    if (!line) return false;
    lines_.erase(0, std::exchange(start_, 0));
    lines_.append(*line) += '\n';
    return true;
  } catch (const LineTooLong&) {
    last_fault_ = fmt::format("the line is longer than {}, the limit", size_text(most_line_bytes));
    return false;
  }
}

/// Reads until the unread text has doubled, so that a long row is parsed only a few times.
bool Table::read_more(std::chrono::milliseconds patience) {
  const std::size_t before = unread().size();
  const std::size_t enough = std::min(2 * before, most_line_bytes + 1);
  while (unread().size() < enough && read_line(std::exchange(patience, {}))) continue;
  return unread().size() > before;
}

std::string_view Table::take_lines(std::size_t size) {
  const std::string_view lines = unread().substr(0, size);
  start_ += size;
  line_number_ += static_cast<std::size_t>(std::count(lines.begin(), lines.end(), '\n'));
  return lines;
}

TableHeader Table::read_header(const std::string& column) {
  const auto head_is_whole = [&] {
    return all_read() || file_.line_number() >= most_head_lines || lines_.size() > most_head_bytes;
  };
  do {
    while (!head_is_whole() && read_line(std::chrono::milliseconds(100))) continue;
    check_interrupt();
    if (std::optional<TableHeader> header = find_header(lines_, column)) return *header;
  } while (!head_is_whole());

  if (!last_fault_.empty()) fail(ErrorCode::invalid_input, "{}: {}", file_.name(), last_fault_);
  check_text(lines_, file_.name());
  const std::string columns = list_names(likeliest_names(lines_));
  if (columns.empty()) {
    fail(ErrorCode::invalid_input, "{} is empty: it has no header", file_.name());
  }
  fail(ErrorCode::invalid_input, "{} {}; give --column with one of {}", file_.name(),
       column.empty() ? "is a table" : fmt::format(R"(has no column "{}")", column), columns);
}

/// After a row that is too long, there is no telling where the next one starts.
Table::Record Table::stop(const std::string& fault) {
  stopped_ = true;
  return {line_number_, std::vector<std::string>(width_),
          fault + "; the table is not read further"};
}

void Table::check(const Row& row, std::string_view lines, std::size_t line_number) const {
  check_text(lines);
  if (row.open_quote) {
    fail(ErrorCode::invalid_input,
         "a cell opens a quote and does not close it; put the cell in quotes, and double its own");
  }
  // An extra cell may have moved the text to another column, even if the last cell is empty.
  if (row.cells.size() > header_.names.size()) {
    fail(ErrorCode::invalid_input,
         "the row has {} cells, and the header {}; if the first are R's row names, save with "
         "row.names = FALSE; otherwise put quotes around a cell that holds the delimiter, or add "
         "the missing name to the header",
         row.cells.size(), header_.names.size());
  }
  const Subject subject(fmt::format("line {}", line_number));
  if (may_be_several(row, lines)) {
    say_once(Level::warning,
             "a quoted cell takes in a line that looks like a row; if its quote is part of the "
             "text, put the cell in quotes, and double its own");
  }
  if (!all_empty(row.cells, width_)) {
    say_once(Level::warning, "cells beyond the last column that has a name are left out");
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
    if (first_row(line, header_.delimiter).cells.size() >= width_) return true;
    lines.remove_prefix(line.size());
  }
  return false;
}

}  // namespace cli
