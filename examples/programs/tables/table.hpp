// A CSV or TSV file with texts in one column, read a row at a time.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "files/text_file.hpp"
#include "tables/delimited.hpp"
#include "tables/table_header.hpp"

namespace cli {

struct Cell {
  std::string column;
  std::string text;
};

class Table {
 public:
  struct Record {
    std::size_t line_number = 0;  ///< Where it starts.
    std::string text = {};
    std::vector<Cell> others = {};
    std::string fault = {};
  };

  /// Reads the header. Fails, and lists the columns, if none has that name.
  Table(TextFile& file, const std::string& column);

  /// The next row that is not empty. Nothing at the end, or if the input is silent for `patience`.
  std::optional<Record> next(std::chrono::milliseconds patience);

  bool ended() const { return unread_.empty() && file_.ended(); }
  /// The names in `Record::others`. No two are the same.
  const std::vector<std::string>& other_columns() const { return other_columns_; }

 private:
  bool read_line(std::chrono::milliseconds patience);
  std::string take_lines(std::size_t size);
  TableHeader read_header(const std::string& column);
  void check(const Row& row, std::string_view lines) const;
  bool may_be_several(const Row& row, std::string_view lines) const;
  void fill(Record& record, std::vector<std::string> cells) const;

  TextFile& file_;
  std::string unread_;           ///< Whole lines.
  std::size_t line_number_ = 1;  ///< Of the first of them.
  TableHeader header_;
  std::size_t text_column_ = 0;
  std::vector<std::string> other_columns_;
};

}  // namespace cli
