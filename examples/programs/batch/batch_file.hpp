// The lines of `--input`, read as they are needed.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "batch/json.hpp"
#include "files/text_file.hpp"
#include "tables/table.hpp"

namespace cli {

/// Ties a result to its input.
struct Label {
  std::size_t index = 0;        ///< Counts the lines that are not blank, from 0.
  std::size_t line_number = 0;  ///< From 1. 0 for a request made of flags.
  std::shared_ptr<const Json> id = {};
  std::vector<Cell> cells = {};  ///< Of a table's other columns.
};

/// A line that is not blank.
struct Entry {
  /// Stores the fields that `settings` name, and returns the other keys. A null counts as absent.
  /// Fails if the line is bad.
  std::vector<std::string> read(const Settings& settings) const;
  bool has(const std::string& key) const;

  Label label;
  std::shared_ptr<const Json> fields;  ///< An object, unless there is a fault.
  std::string fault;
};

class BatchFile {
 public:
  enum class Lines {
    json,
    /// A line that does not start like a JSON object stands for `{"text": line}`, unless the
    /// file's name or its first line says that it holds JSON Lines.
    json_or_text,
  };

  /// With a `column` the file is a table, and a row stands for `{"text": cell}`.
  BatchFile(const std::string& path, Lines lines, const std::optional<std::string>& column = {});

  /// Nothing at the end, or if the input is silent for `patience`.
  std::optional<Entry> next(std::chrono::milliseconds patience);

  /// Looks ahead, and adds up the entries' `weight` until that reaches `most`. An input that is
  /// still open and silent may bring any amount, so it counts as `most`.
  int count_ahead(int most, const std::function<int(const Entry&)>& weight);

  /// Waits until it is clear whether exactly one entry is left.
  bool has_one_entry();

  bool ended() const { return ahead_.empty() && all_read(); }
  /// The names in each label's `cells`.
  std::span<const std::string> other_columns() const;
  /// From 0 to 1, where the file's size is known.
  std::optional<double> share_read() const { return file_.share_read(); }

 private:
  bool all_read() const { return table_ ? table_->ended() : file_.ended(); }
  bool read_ahead(std::chrono::milliseconds patience);
  bool read_row(std::chrono::milliseconds patience);
  void parse(const std::string& line, Entry& entry);

  TextFile file_;
  std::optional<Table> table_;
  Lines lines_;
  std::deque<Entry> ahead_;
  std::size_t entries_ = 0;
};

}  // namespace cli
