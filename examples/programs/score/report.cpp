#include "score/report.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "tables/delimited.hpp"
#include "terminal/console.hpp"
#include "terminal/format.hpp"

namespace cli {
namespace {

std::string figure(double value) { return std::isnan(value) ? "NA" : fmt::format("{:.4f}", value); }

std::string_view text_of(const gpt2::Word& word, const gpt2::Scores& scores) {
  return std::string_view(scores.text).substr(word.offset, word.size);
}

/// That of the word's first token: how uncertain the model was before the word.
double entropy_before(const gpt2::Word& word, const gpt2::Scores& scores) {
  return word.tokens > 0 ? scores.entropies[word.first_token] : std::nan("");
}

double mean_entropy(const gpt2::Scores& scores) {
  double sum = 0;
  for (const float bits : scores.entropies) sum += std::isnan(bits) ? 0 : bits;
  return scores.scored > 0 ? sum / static_cast<double>(scores.scored) : std::nan("");
}

/// The cells that follow the scores, with the line's end. `row` counts the text's rows in a table.
std::string carried_cells(const Label& label, const Report& report, std::size_t row) {
  std::string cells;
  if (report.column) cells += '\t' + tsv_cell(label.column);
  if (report.id && label.id.empty()) cells += "\tNA";
  if (report.id && !label.id.empty()) {
    cells += '\t' + tsv_cell(label.id.starts_with('"') ? string_of(label.id) : label.id);
  }
  if (label.rows.empty()) return cells + '\n';
  for (const Cell& cell : label.rows.at(row)) {
    cells += '\t' + tsv_cell(cell.text);
  }
  return cells + '\n';
}

Json word_as_json(const gpt2::Scores& scores, std::size_t number, const Label& label,
                  const Report& report) {
  const gpt2::Word& word = scores.words[number];
  Json object = {{"word", text_of(word, scores)},
                 {"offset", word.offset},
                 {"first_token", word.first_token},
                 {"tokens", word.tokens},
                 {"surprisal_bits", word.surprisal_bits}};
  if (report.entropy) object["entropy_bits"] = entropy_before(word, scores);
  if (report.joins_rows)
    object["columns"] = cells_as_json(label.rows.at(scores.list_indices[number]));
  return object;
}

/// White to red among xterm's 256 colours. Each is darker than the last, for eyes that see no red.
constexpr std::array<int, 6> shades = {231, 229, 222, 215, 209, 196};
constexpr int bits_per_shade = 3;

void write_shaded(std::string_view text, double bits) {
  if (std::isnan(bits)) return write_output(text);
  const double shade = std::clamp(bits / bits_per_shade, 0.0, shades.size() - 1.0);
  // The letters are set to black, since the terminal's own may be white.
  write_coloured(text, fmt::format("38;5;16;48;5;{}", shades.at(static_cast<std::size_t>(shade))));
}

bool is_inside_character(std::string_view text, std::size_t offset) {
  return offset < text.size() && (static_cast<unsigned char>(text[offset]) & 0xC0U) == 0x80;
}

}  // namespace

std::string table_header(const Report& report) {
  std::vector<std::string> names = {"index", "tokens", "scored", "logprob", "perplexity"};
  if (report.words) names = {"index", "word_number", "word", "tokens", "surprisal_bits"};
  if (report.entropy) names.emplace_back(report.words ? "entropy_bits" : "mean_entropy_bits");
  if (report.column) names.emplace_back("column");
  if (report.id) names.emplace_back("id");
  names.insert(names.end(), report.other_columns.begin(), report.other_columns.end());
  number_repeats(names);

  std::string header;
  for (const std::string& name : names) header += tsv_cell(name) + '\t';
  header.back() = '\n';
  return header;
}

void write_table_rows(const gpt2::Scores& scores, const Label& label, const Report& report,
                      const Write& write) {
  if (!report.words) {
    write(fmt::format("{}\t{}\t{}\t{}\t{}", label.index, scores.tokens.size(), scores.scored,
                      scores.scored > 0 ? figure(scores.logprob) : "NA",
                      figure(scores.perplexity)));
    if (report.entropy) write('\t' + figure(mean_entropy(scores)));
    return write(carried_cells(label, report, 0));
  }
  for (std::size_t number = 0; number < scores.words.size(); ++number) {
    const gpt2::Word& word = scores.words[number];
    write(fmt::format("{}\t{}\t{}\t{}\t{}", label.index, number + 1,
                      tsv_cell(text_of(word, scores)), word.tokens, figure(word.surprisal_bits)));
    if (report.entropy) write('\t' + figure(entropy_before(word, scores)));
    write(carried_cells(label, report, report.joins_rows ? scores.list_indices[number] : 0));
  }
}

void write_json(const gpt2::Scores& scores, const Label& label, const Report& report,
                const Write& write) {
  const auto write_values = [&](const char* start, const auto& values) {
    write(start);
    write_json_array(write, values.size(), [&](std::size_t i) { return Json(values[i]); });
  };
  write(start_record(label));
  write_values(R"("tokens":)", scores.tokens);
  write_values(R"(,"logprobs":)", scores.logprobs);
  write(R"(,"ranks":)");
  write_json_array(write, scores.ranks.size(), [&](std::size_t i) {
    return scores.ranks[i] > 0 ? Json(scores.ranks[i]) : Json();
  });
  write(fmt::format(R"(,"logprob":{},"scored":{},"perplexity":{},"greedy":{},"text":)",
                    json_text(scores.logprob), scores.scored, json_text(scores.perplexity),
                    scores.greedy));
  write(json_text(scores.text));
  write_values(R"(,"offsets":)", scores.offsets);
  if (report.entropy) write_values(R"(,"entropies":)", scores.entropies);
  if (report.words) {
    write(R"(,"words":)");
    write_json_array(write, scores.words.size(), [&](std::size_t number) {
      return word_as_json(scores, number, label, report);
    });
  }
  write("}\n");
}

void show_shaded(const gpt2::Scores& scores) {
  const std::string_view text = scores.text;
  std::size_t start = 0;
  double bits = 0;
  for (std::size_t token = 0; token < scores.tokens.size(); ++token) {
    bits -= scores.logprobs[token] / std::numbers::ln2;
    const std::size_t end = scores.offsets[token + 1];
    // Tokens that share a character are shaded as one.
    if (end > start && is_inside_character(text, end)) continue;
    write_shaded(text.substr(start, end - start), bits);
    start = end;
    bits = 0;
  }

  write_output("\n\nsurprisal in bits: ");
  for (int least = 0; least < std::ssize(shades) * bits_per_shade; least += bits_per_shade) {
    write_shaded(fmt::format(" {}+ ", least), least);
  }
  write_output("\n\n");
}

}  // namespace cli
