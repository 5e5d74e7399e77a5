#include "tables/stimuli.hpp"

#include <algorithm>
#include <utility>

#include "terminal/failure.hpp"

namespace cli {

Stimuli::Stimuli(TextFile& file, const StimulusColumns& columns)
    : table_(file, columns.texts.empty() ? "" : columns.texts.front()) {
  const auto is_text = [&](std::size_t place) {
    return std::count(text_places_.begin(), text_places_.end(), place) > 0;
  };
  const auto place_of = [&](const std::string& column, std::string_view flag) {
    const std::size_t place = table_.place_of(column, flag);
    if (is_text(place)) {
      fail(ErrorCode::invalid_input, R"(--column already names "{}"; give {} another column)",
           column, flag);
    }
    return place;
  };
  for (const std::string& name : columns.texts) text_places_.push_back(place_of(name, "--column"));
  if (columns.context) context_place_ = place_of(*columns.context, "--context-column");
  for (const std::string& name : columns.join_by) {
    join_places_.push_back(place_of(name, "--join-by"));
  }
  if (!join_places_.empty()) table_.expect_words(text_places_);

  for (std::size_t place = 0; place < table_.names().size(); ++place) {
    if (is_text(place)) continue;
    const std::string& name = table_.names()[place];
    other_places_.push_back(place);
    other_names_.push_back(name.empty() ? fmt::format("column_{}", place + 1) : name);
  }
  number_repeats(other_names_);
}

std::optional<Stimulus> Stimuli::next(std::chrono::milliseconds patience) {
  while (ready_.empty()) {
    std::optional<Table::Record> row = table_.next(patience);
    if (row && !join_places_.empty()) {
      join(std::move(*row));
    } else if (row) {
      if (!row->fault.empty()) group_fault_ = row;
      group_.push_back(std::move(*row));
      end_group();
    } else if (table_.ended() && !ended()) {
      if (!group_fault_) group_fault_ = stray_;
      if (group_.empty()) group_.push_back(*stray_);
      stray_.reset();
      end_group();
    } else {
      return {};
    }
  }
  Stimulus stimulus = std::move(ready_.front());
  ready_.pop_front();
  return stimulus;
}

bool Stimuli::agree(const Table::Record& one, const Table::Record& other) const {
  return std::all_of(join_places_.begin(), join_places_.end(),
                     [&](std::size_t place) { return one.cells[place] == other.cells[place]; });
}

/// A missing word would change every later word's score, so a bad row fails its whole text. A bad
/// row's cells may be in the wrong columns, so between two texts it may match neither. Then both
/// fail.
void Stimuli::join(Table::Record row) {
  for (const std::size_t place : join_places_) {
    if (!row.fault.empty() || !row.cells[place].empty()) continue;
    row.fault = fmt::format(R"(the row has nothing under "{}"; give each row its text's value)",
                            table_.names()[place]);
  }
  const bool bad = !row.fault.empty();
  const bool same_text = !group_.empty() && agree(row, group_.front());
  if (bad && !same_text) {
    if (!stray_) stray_ = std::move(row);
    return;
  }
  if (!group_.empty() && !same_text) {
    if (!group_fault_ && stray_ && !agree(*stray_, row)) group_fault_ = stray_;
    end_group();
  }
  if (!group_fault_) group_fault_ = stray_;
  stray_.reset();

  for (const std::string& cell : row.cells) group_bytes_ += cell.size() + 1;
  if (group_bytes_ > most_line_bytes && !bad) {
    row.fault = fmt::format("the text's rows are longer than {}, the limit; split it",
                            size_text(most_line_bytes));
  }
  if (!group_fault_ && !row.fault.empty()) group_fault_ = row;
  if (group_.empty() || !group_fault_) group_.push_back(std::move(row));
}

void Stimuli::end_group() {
  Stimulus stimulus{.index = groups_++, .line_number = group_.front().line_number};
  if (group_fault_) {
    stimulus.line_number = group_fault_->line_number;
    stimulus.fault = group_fault_->fault;
    if (!join_places_.empty()) {
      stimulus.fault +=
          fmt::format(" (so the text from line {} is not scored)", group_.front().line_number);
    }
    ready_.push_back(std::move(stimulus));
  } else {
    if (context_place_) stimulus.context = group_.front().cells[*context_place_];
    for (const Table::Record& row : group_) {
      std::vector<Cell>& cells = stimulus.rows.emplace_back();
      for (const std::size_t place : other_places_) {
        cells.push_back({other_names_[cells.size()], row.cells[place]});
      }
    }
    for (const std::size_t place : text_places_) {
      Stimulus& text = ready_.emplace_back(stimulus);
      if (text_places_.size() > 1) text.column = table_.names()[place];
      for (Table::Record& row : group_) text.parts.push_back(std::move(row.cells[place]));
    }
  }
  group_.clear();
  group_bytes_ = 0;
  group_fault_.reset();
}

}  // namespace cli
