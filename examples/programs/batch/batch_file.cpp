#include "batch/batch_file.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "system/path.hpp"
#include "system/signals.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr std::chrono::milliseconds a_moment{100};

/// Python's `print` writes an object with single quotes: a mistake to report, not a text to score.
bool starts_like_object(std::string_view line) {
  line = trimmed(line);
  return line.starts_with('{') && trimmed(line.substr(1)).find_first_of("\"'}") == 0;
}

}  // namespace

std::vector<std::string> Entry::read(const Settings& settings) const {
  if (!fields) fail(ErrorCode::invalid_input, fault);
  std::vector<std::string> others;
  for (auto field = fields->begin(); field != fields->end(); ++field) {
    if (field.key() == "id" || field->is_null()) continue;
    const auto setting = std::find_if(settings.begin(), settings.end(), [&](const Setting& each) {
      return key_of(each) == field.key();
    });
    if (setting == settings.end()) {
      others.push_back(field.key());
      continue;
    }
    try {
      set_from_json(*setting, *field);
    } catch (const Failure& failure) {
      fail(failure.code(), '"', field.key(), "\" ", failure.what());
    }
  }
  return others;
}

bool Entry::has(const std::string& key) const {
  return fields && fields->contains(key) && !fields->at(key).is_null();
}

BatchFile::BatchFile(const std::string& path, Lines lines, const std::optional<std::string>& column)
    : file_(path), lines_(lines) {
  const std::string extension = lower_case(path_of(path).extension().string());
  if (extension == ".jsonl" || extension == ".ndjson" || extension == ".json") lines_ = Lines::json;
  if (extension == ".xlsx" || extension == ".xls" || extension == ".ods") {
    fail(ErrorCode::invalid_input, path, " is a workbook; save its sheet as ",
         lines == Lines::json ? "JSON Lines" : "CSV UTF-8, and give --column");
  }
  if (!column && extension != ".csv" && extension != ".tsv") return;
  if (lines == Lines::json) fail(ErrorCode::invalid_input, path, " is a table; give JSON Lines");
  table_.emplace(file_, column.value_or(""));
}

std::span<const std::string> BatchFile::other_columns() const {
  if (!table_) return {};
  return table_->other_columns();
}

std::optional<Entry> BatchFile::next(std::chrono::milliseconds patience) {
  if (ahead_.empty() && !read_ahead(patience)) return {};
  Entry entry = std::move(ahead_.front());
  ahead_.pop_front();
  return entry;
}

int BatchFile::count_ahead(int most, const std::function<int(const Entry&)>& weight) {
  int count = 0;
  for (std::size_t seen = 0; count < most; ++seen) {
    if (seen == ahead_.size() && !read_ahead(a_moment)) return all_read() ? count : most;
    try {
      count += std::clamp(weight(ahead_[seen]), 1, most - count);
    } catch (const Failure&) {
      ++count;  // The bad line is reported in its turn.
    }
  }
  return most;
}

bool BatchFile::has_one_entry() {
  while (ahead_.size() < 2 && !all_read()) {
    read_ahead(a_moment);
    check_interrupt();
  }
  return ahead_.size() == 1;
}

bool BatchFile::read_ahead(std::chrono::milliseconds patience) {
  if (table_) return read_row(patience);
  while (const std::optional<std::string> line = file_.read_line(patience)) {
    if (trimmed(*line).empty()) continue;
    Entry& entry = ahead_.emplace_back();
    entry.label = {.index = entries_++, .line_number = file_.line_number()};
    try {
      parse(*line, entry);
    } catch (const Failure& failure) {
      entry.fault = failure.what();
    }
    return true;
  }
  return false;
}

bool BatchFile::read_row(std::chrono::milliseconds patience) {
  std::optional<Table::Record> record = table_->next(patience);
  if (!record) return false;
  Entry& entry = ahead_.emplace_back();
  entry.label = {
      .index = entries_++, .line_number = record->line_number, .cells = std::move(record->others)};
  entry.fault = record->fault;
  if (entry.fault.empty()) entry.fields = std::make_shared<Json>(Json{{"text", record->text}});
  return true;
}

void BatchFile::parse(const std::string& line, Entry& entry) {
  const bool object = starts_like_object(line);
  if (object && entry.label.index == 0) lines_ = Lines::json;
  check_text(line);
  if (!object && lines_ == Lines::json) {
    fail(ErrorCode::invalid_input,
         "this is not a JSON object; JSON Lines has one whole {\"key\": value} on each line");
  }
  entry.fields = std::make_shared<Json>(object ? parse_json(line) : Json{{"text", line}});
  if (entry.has("id")) entry.label.id = std::make_shared<Json>(entry.fields->at("id"));
}

}  // namespace cli
