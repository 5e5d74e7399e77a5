#include "tables/table_header.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "files/utf8.hpp"
#include "tables/delimited.hpp"
#include "terminal/format.hpp"

namespace cli {
namespace {

using Rows = std::vector<TableHeader>;

std::ptrdiff_t named(const TableHeader& row) {
  return std::ssize(row.names) - std::count(row.names.begin(), row.names.end(), "");
}

/// The rows that are not empty, as each possible delimiter splits them.
std::vector<Rows> readings_of(std::string_view head) {
  std::string delimiters = {no_delimiter, '\t', ',', ';', '|'};
  std::size_t first = 0;
  // Excel obeys a first line such as "sep=;".
  if (lower_case(head.substr(0, 4)) == "sep=" && head.find('\n') == 5) {
    delimiters = head[4];
    first = 6;
  }
  std::vector<Rows> readings;
  for (const char delimiter : delimiters) {
    Rows& rows = readings.emplace_back();
    for (std::size_t start = first; start < head.size();) {
      Row row = first_row(head.substr(start), delimiter);
      TableHeader header{delimiter, std::move(row.cells), start, start + row.size};
      start = header.end;
      if (named(header) > 0) rows.push_back(std::move(header));
    }
  }
  return readings;
}

std::ptrdiff_t alike_below(Rows::const_iterator row, const Rows& rows) {
  return std::count_if(row + 1, rows.end(), [&](const TableHeader& other) {
    return other.names.size() == row->names.size();
  });
}

/// Whether each row below starts with a row name, for which R's header has no cell.
bool has_row_names(Rows::const_iterator row, const Rows& rows, std::string_view head) {
  // A number alone is not enough, since a text may start with "1,000".
  int number = 0;
  return row + 1 != rows.end() && std::all_of(row + 1, rows.end(), [&](const TableHeader& other) {
           const bool numbered = other.names[0] == std::to_string(++number) && rows.end() - row > 2;
           const bool labelled = numbered || other.delimiter == '\t' || head[other.start] == '"';
           return labelled && other.names.size() == row->names.size() + 1;
         });
}

/// How well a row would do as the header. Under the right delimiter, the rows below are as wide.
auto merit(Rows::const_iterator row, const Rows& rows, std::string_view head) {
  const auto delimiters = std::ssize(row->names) - 1;
  return std::tuple(alike_below(row, rows) * delimiters, -static_cast<std::ptrdiff_t>(row->start),
                    delimiters, has_row_names(row, rows, head));
}

/// The best of the rows that `pick` takes, one from each reading.
template <class Pick>
std::optional<TableHeader> best_header(std::string_view head, Pick pick) {
  std::optional<TableHeader> best;
  decltype(merit({}, {}, {})) best_merit;
  for (const Rows& rows : readings_of(head)) {
    const auto row = pick(rows);
    if (row == rows.end() || (best && merit(row, rows, head) <= best_merit)) continue;
    best = *row;
    best_merit = merit(row, rows, head);
  }
  return best;
}

}  // namespace

std::optional<TableHeader> find_header(std::string_view head, const std::string& column) {
  const auto has_column = [&](const TableHeader& row) {
    return !places_of(column, row.names).empty();
  };
  return best_header(head, [&](const Rows& rows) {
    const auto row = std::find_if(rows.begin(), rows.end(), has_column);
    if (rows.end() - row < 2) return row;
    const bool is_title = named(row[0]) == 1 && named(row[1]) > 1 && has_column(row[1]);
    return is_title ? row + 1 : row;
  });
}

std::vector<std::string> likeliest_names(std::string_view head) {
  const std::optional<TableHeader> likeliest = best_header(head, [](const Rows& rows) {
    for (auto row = rows.begin(); row != rows.end(); ++row) {
      // Texts in a single column hold commas too, so most rows must have as many cells as this one.
      if (named(*row) > 1 && 2 * (alike_below(row, rows) + 1) > std::ssize(rows)) return row;
    }
    return rows.begin();
  });
  return likeliest ? likeliest->names : std::vector<std::string>();
}

std::string list_names(std::span<const std::string> names) {
  std::string list;
  for (const std::string& name : names) {
    if (!name.empty()) list += fmt::format("{}\"{}\"", list.empty() ? "" : ", ", name);
  }
  return list;
}

std::vector<std::size_t> places_of(const std::string& column,
                                   const std::vector<std::string>& names) {
  std::vector<std::size_t> exact;
  std::vector<std::size_t> loose;
  const std::string folded = case_folded(trimmed(column));
  for (std::size_t place = 0; place < names.size(); ++place) {
    if (names[place].empty()) continue;
    if (names[place] == column) exact.push_back(place);
    if (case_folded(names[place]) == folded) loose.push_back(place);
  }
  return exact.empty() ? loose : exact;
}

}  // namespace cli
