// The texts in a table: in one column or several, after a context, or with a word on each row.
#pragma once

#include <chrono>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "tables/table.hpp"

namespace cli {

/// The names that `--column`, `--context-column` and `--join-by` give.
struct StimulusColumns {
  std::vector<std::string> texts;
  std::optional<std::string> context;
  std::vector<std::string> join_by;
};

/// A cell that is carried into the output.
struct Cell {
  std::string column;
  std::string text;
};

/// One text to score, from one row or from several that are joined.
struct Stimulus {
  std::size_t index = 0;        ///< Counts the rows, or the groups of joined rows, from 0.
  std::size_t line_number = 0;  ///< Of its first row, or of the row with the fault.
  std::string column = {};      ///< Where the text is from, if each row has several texts.
  std::optional<std::string> context = {};
  std::vector<std::string> parts = {};       ///< The text's cell in each row.
  std::vector<std::vector<Cell>> rows = {};  ///< Each row's other cells.
  std::string fault = {};
};

class Stimuli {
 public:
  /// Reads the header. Fails unless it has the columns.
  Stimuli(TextFile& file, const StimulusColumns& columns);

  /// Nothing at the end, or if the input is silent for `patience`.
  std::optional<Stimulus> next(std::chrono::milliseconds patience);
  bool ended() const { return ready_.empty() && group_.empty() && !stray_ && table_.ended(); }

  /// The columns of `Stimulus::rows`. No two have the same name.
  const std::vector<std::string>& other_columns() const { return other_names_; }

 private:
  bool agree(const Table::Record& one, const Table::Record& other) const;
  void join(Table::Record row);
  void end_group();

  Table table_;
  std::vector<std::size_t> text_places_;
  std::optional<std::size_t> context_place_;
  std::vector<std::size_t> join_places_;
  std::vector<std::size_t> other_places_;
  std::vector<std::string> other_names_;

  std::vector<Table::Record> group_;  ///< The rows of the text that is being joined.
  std::size_t group_bytes_ = 0;
  std::optional<Table::Record> group_fault_;  ///< The first bad row that may belong to it.
  std::optional<Table::Record> stray_;        ///< A bad row that may belong to the next text.
  std::size_t groups_ = 0;
  std::deque<Stimulus> ready_;
};

}  // namespace cli
