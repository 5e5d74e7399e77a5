// A CSV or TSV file, read a row at a time.
#pragma once

#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "files/text_file.hpp"
#include "tables/delimited.hpp"
#include "tables/table_header.hpp"

namespace cli {

class Table {
 public:
  struct Record {
    std::size_t line_number = 0;          ///< Where it starts.
    std::vector<std::string> cells = {};  ///< One for each of `names`.
    std::string fault = {};
  };

  /// Reads the header, which is the row that names `column`. Fails if there is none.
  Table(TextFile& file, const std::string& column);

  /// The header's cells, up to the last that is not empty.
  std::span<const std::string> names() const { return std::span(header_.names).first(width_); }
  /// Fails, with the columns that there are, unless exactly one has the name.
  std::size_t place_of(const std::string& column, std::string_view flag) const;
  /// Says that these columns hold a word in each row: see `first_row`.
  void expect_words(std::vector<std::size_t> places) { word_places_ = std::move(places); }

  /// The next row that is not empty. Nothing at the end, or if the input is silent for `patience`.
  std::optional<Record> next(std::chrono::milliseconds patience);
  bool ended() const { return stopped_ || (unread().empty() && all_read() && last_fault_.empty()); }

 private:
  std::string_view unread() const { return std::string_view(lines_).substr(start_); }
  bool all_read() const { return file_.ended() || !last_fault_.empty(); }
  bool read_line(std::chrono::milliseconds patience);
  bool read_more(std::chrono::milliseconds patience);
  std::string_view take_lines(std::size_t size);
  TableHeader read_header(const std::string& column);
  Record stop(const std::string& fault);
  void check(const Row& row, std::string_view lines, std::size_t line_number) const;
  bool may_be_several(const Row& row, std::string_view lines) const;

  TextFile& file_;
  std::string lines_;
  std::size_t start_ = 0;        ///< Where in `lines_` the next row starts.
  std::size_t line_number_ = 1;  ///< Of that row.
  std::string last_fault_;       ///< Why the line after `lines_` cannot be read.
  bool stopped_ = false;
  TableHeader header_;
  std::size_t width_ = 0;
  std::vector<std::size_t> word_places_;
};

}  // namespace cli
