// The lines of `--input`, read as they are needed.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "batch/json.hpp"
#include "files/text_file.hpp"
#include "tables/stimuli.hpp"

namespace cli {

/// Ties a result to its input.
struct Label {
  std::size_t index = 0;        ///< Counts the lines that are not blank, from 0.
  std::size_t line_number = 0;  ///< From 1. 0 for a request made of flags.
  std::string id = {};          ///< As JSON, exactly as it was written. Empty if there is none.
  std::string column = {};      ///< Where in a table the text is, if a row has several.
  std::vector<std::vector<Cell>> rows = {};  ///< A table's other cells, for each row of the text.
};

/// A line that is not blank, or a text from a table.
struct BatchLine {
  /// Stores the fields that `settings` name, and returns the other keys. A null counts as absent.
  /// Fails if the line is bad.
  std::vector<std::string> read(const Settings& settings) const;
  bool has(const std::string& key) const;
  /// About how much memory it takes.
  std::size_t bytes() const;

  Label label;
  JsonFields fields = {};
  std::vector<std::string> words = {};  ///< With `--join-by`, in place of a "text".
  std::string fault = {};
};

class BatchFile {
 public:
  enum class Lines {
    json,
    /// A line that does not start like a JSON object stands for `{"text": line}`, unless the
    /// file's name or its first line says that it holds JSON Lines.
    json_or_text,
  };

  /// With `columns` the file is a table, whose cells give each line's "text" and "context".
  BatchFile(const std::string& path, Lines lines, const StimulusColumns& columns = {});
  BatchFile(const BatchFile&) = delete;
  BatchFile& operator=(const BatchFile&) = delete;

  /// Nothing at the end, or if the input is silent for `patience`.
  std::optional<BatchLine> next(std::chrono::milliseconds patience);

  /// The next lines, which stay to be read. It waits for the first `least` of them, and goes on
  /// until it has `most`, or a megabyte, or the input is silent for a moment.
  const std::deque<BatchLine>& look_ahead(std::size_t least, std::size_t most);
  /// Looks ahead, and adds up the lines' `weight` until that reaches `most`. An input that has not
  /// been read to its end may bring any amount, so it counts as `most`.
  int count_ahead(int most, const std::function<int(const BatchLine&)>& weight);

  bool ended() const { return ahead_.empty() && all_read(); }
  /// The columns of each label's `rows`.
  std::span<const std::string> other_columns() const;
  /// From 0 to 1, where the file's size is known.
  std::optional<double> share_read() const { return file_.share_read(); }

 private:
  bool all_read() const { return table_ ? table_->ended() : file_.ended(); }
  std::optional<BatchLine> read_line(std::chrono::milliseconds patience);
  std::optional<BatchLine> read_stimulus(std::chrono::milliseconds patience);
  void parse(const std::string& text, BatchLine& line);

  TextFile file_;
  std::optional<Stimuli> table_;
  bool joins_rows_;
  Lines lines_;
  std::deque<BatchLine> ahead_;
  std::size_t count_ = 0;
};

}  // namespace cli
