#include "score/tables.hpp"

#include <cmath>

#include "tables/delimited.hpp"
#include "terminal/format.hpp"

namespace cli {
namespace {

std::string figure(double value) { return std::isnan(value) ? "NA" : fixed(value, 4); }

std::string text_row(const gpt2::Scores& scores, std::size_t index, const std::string& end) {
  return concat(index, '\t', scores.tokens.size(), '\t', scores.scored, '\t',
                scores.scored > 0 ? figure(scores.logprob) : "NA", '\t', figure(scores.perplexity),
                end);
}

std::string word_rows(const gpt2::Scores& scores, std::size_t index, const std::string& end) {
  std::string rows;
  std::size_t number = 0;
  for (const gpt2::Word& word : scores.words) {
    rows +=
        concat(index, '\t', ++number, '\t', tsv_cell(scores.text.substr(word.offset, word.size)),
               '\t', word.tokens, '\t', figure(word.surprisal_bits), end);
  }
  return rows;
}

}  // namespace

std::string table_header(RowPer unit, std::span<const std::string> other_columns) {
  std::vector<std::string> names = {"index", "tokens", "scored", "logprob", "perplexity"};
  if (unit == RowPer::word) names = {"index", "word_number", "word", "tokens", "surprisal_bits"};
  for (const std::string& name : other_columns) names.push_back(unique_name(name, names));

  std::string header;
  for (const std::string& name : names) header += tsv_cell(name) + '\t';
  header.back() = '\n';
  return header;
}

Renderer scores_as_rows(RowPer unit, const Label& label) {
  return [unit, label](const gpt2::Event& event) {
    if (event.scores == nullptr) return std::string();
    std::string end;
    for (const Cell& cell : label.cells) end += '\t' + tsv_cell(cell.text);
    end += '\n';
    const auto rows = unit == RowPer::word ? word_rows : text_row;
    return (label.line_number == 0 ? table_header(unit) : "") +
           rows(*event.scores, label.index, end);
  };
}

}  // namespace cli
