#include "batch/batch_file.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "system/disk.hpp"
#include "system/process.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

/// Single quotes count too: Python's `print` writes them, and that mistake must be reported, not
/// scored as a text.
bool starts_like_object(std::string_view line) {
  line = trimmed(line);
  return line.starts_with('{') && trimmed(line.substr(1)).find_first_of("\"'}") == 0;
}

}  // namespace

std::vector<std::string> BatchLine::read(const Settings& settings) const {
  if (!fault.empty()) fail(ErrorCode::invalid_input, "{}", fault);
  std::vector<std::string> others;
  for (const auto& field : fields) {
    const std::string& key = field.first;
    if (key == "id" || field.second == "null") continue;
    const auto setting = std::find_if(settings.begin(), settings.end(),
                                      [&](const Setting& each) { return key_of(each) == key; });
    if (setting == settings.end()) {
      others.push_back(key);
      continue;
    }
    try {
      set_from_json(*setting, field.second);
    } catch (const Failure& failure) {
      fail(failure.code(), R"("{}" {})", key, failure.what());
    }
  }
  return others;
}

bool BatchLine::has(const std::string& key) const {
  const auto field = fields.find(key);
  return field != fields.end() && field->second != "null";
}

std::size_t BatchLine::bytes() const {
  std::size_t total = 0;
  for (const auto& [key, value] : fields) total += key.size() + value.size();
  for (const std::string& word : words) total += word.size();
  for (const std::vector<Cell>& row : label.rows) {
    for (const Cell& cell : row) total += cell.column.size() + cell.text.size();
  }
  return total;
}

BatchFile::BatchFile(const std::string& path, Lines lines, const StimulusColumns& columns)
    : file_(path), joins_rows_(!columns.join_by.empty()), lines_(lines) {
  if (file_.is_redirected_to()) {
    fail(ErrorCode::invalid_input,
         "{} is both the input and the output, so results would be read as lines; redirect the "
         "output to another file",
         file_.name());
  }
  const std::string extension = lower_case(path_of(path).extension().string());
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") lines_ = Lines::json;
  if (extension == ".xlsx" || extension == ".xls" || extension == ".ods") {
    fail(ErrorCode::invalid_input, "{} is a workbook; save its sheet as {}", path,
         lines == Lines::json ? "JSON Lines" : "CSV UTF-8, and give --column");
  }
  if (columns.texts.empty() && extension != ".csv" && extension != ".tsv") return;
  if (lines == Lines::json) fail(ErrorCode::invalid_input, "{} is a table; give JSON Lines", path);
  table_.emplace(file_, columns);
}

std::span<const std::string> BatchFile::other_columns() const {
  if (!table_) return {};
  return table_->other_columns();
}

std::optional<BatchLine> BatchFile::next(std::chrono::milliseconds patience) {
  if (ahead_.empty()) return read_line(patience);
  BatchLine line = std::move(ahead_.front());
  ahead_.pop_front();
  return line;
}

const std::deque<BatchLine>& BatchFile::look_ahead(std::size_t least, std::size_t most) {
  constexpr std::size_t most_bytes = std::size_t{1} << 20U;
  std::size_t bytes = 0;
  for (const BatchLine& line : ahead_) bytes += line.bytes();
  while (!all_read() && (ahead_.size() < least || (ahead_.size() < most && bytes < most_bytes))) {
    std::optional<BatchLine> line = read_line(std::chrono::milliseconds(100));
    check_interrupt();
    if (!line && ahead_.size() >= least) break;
    if (line) bytes += ahead_.emplace_back(std::move(*line)).bytes();
  }
  return ahead_;
}

int BatchFile::count_ahead(int most, const std::function<int(const BatchLine&)>& weight) {
  int count = 0;
  for (const BatchLine& line : look_ahead(0, static_cast<std::size_t>(most))) {
    if (count == most) break;
    try {
      count += std::clamp(weight(line), 1, most - count);
    } catch (const Failure&) {
      ++count;  // The bad line is reported in its turn.
    }
  }
  return all_read() ? count : most;
}

std::optional<BatchLine> BatchFile::read_line(std::chrono::milliseconds patience) {
  if (table_) return read_stimulus(patience);
  const auto next_label = [&] { return Label{count_++, file_.line_number()}; };
  try {
    while (const std::optional<std::string> text = file_.read_line(patience)) {
      if (trimmed(*text).empty()) continue;
      BatchLine line{.label = next_label()};
      try {
        parse(*text, line);
      } catch (const Failure& failure) {
        line.fault = failure.what();
      }
      return line;
    }
  } catch (const LineTooLong& failure) {
    return BatchLine{.label = next_label(), .fault = failure.what()};
  }
  return {};
}

std::optional<BatchLine> BatchFile::read_stimulus(std::chrono::milliseconds patience) {
  std::optional<Stimulus> stimulus = table_->next(patience);
  if (!stimulus) return {};
  BatchLine line{.label = {.index = stimulus->index,
                           .line_number = stimulus->line_number,
                           .column = std::move(stimulus->column),
                           .rows = std::move(stimulus->rows)},
                 .fault = std::move(stimulus->fault)};
  if (stimulus->context) line.fields["context"] = json_text(*stimulus->context);
  if (joins_rows_) {
    line.words = std::move(stimulus->parts);
  } else if (line.fault.empty()) {
    line.fields["text"] = json_text(stimulus->parts.front());
  }
  return line;
}

void BatchFile::parse(const std::string& text, BatchLine& line) {
  const bool object = starts_like_object(text);
  // A JSON array of objects is a mistake too.
  const bool array = text.starts_with('[') && starts_like_object(text.substr(1));
  if ((object || array) && line.label.index == 0) lines_ = Lines::json;
  check_text(text);
  if (object) {
    check_json(text);
    line.fields = fields_of(text);
    if (line.has("id")) line.label.id = line.fields.at("id");
  } else if (lines_ == Lines::json_or_text) {
    line.fields["text"] = json_text(text);
  } else {
    fail(ErrorCode::invalid_input,
         R"(this is not a JSON object; JSON Lines has one whole {{"key": value}} on each line)");
  }
}

}  // namespace cli
