// Says how likely a text is, token by token.
#include "batch/open_engine.hpp"
#include "batch/runner.hpp"
#include "files/npy_file.hpp"
#include "flags/request_settings.hpp"
#include "score/hidden_text.hpp"
#include "score/shading.hpp"
#include "score/tables.hpp"
#include "system/path.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"
#include "terminal/output.hpp"

namespace cli {
namespace {

constexpr const char* examples =
    R"(  score --text "The cat sat on the mat." --bos
  score --context-text "The capital of France is" --text " Paris"
  score --input items.csv --column sentence --words --bos > surprisals.tsv
  score --file book.txt --stride 512
  score --input sentences.txt --json > scores.jsonl
  score --input texts.jsonl --precision int8 --batch-size 50 --memory 256M
  score --file page.txt --logits logits.npy)";

struct Flags {
  gpt2::ScoreRequest request;
  std::optional<std::string> text;
  std::optional<std::string> file;
  std::optional<std::string> input;
  std::optional<std::string> column;
  std::optional<std::string> context;
  std::optional<std::string> logits;
  EngineFlags engine;
};

Flags parse_flags(Arguments arguments) {
  Flags flags;
  flags.engine.options.precision = gpt2::Precision::f32;
  CommandLine command_line("Scores texts with GPT-2, in natural logs.", examples);
  command_line.section("Input");
  command_line.add({
      {"text", &flags.text, "TEXT", "One text"},
      {"file", &flags.file, "FILE|-", "One text of any length, less empty lines at both ends"},
      {"input", &flags.input, "FILE|-", "A text on each line, JSON Lines, or a table"},
      {"column", &flags.column, "NAME", "The column of a CSV or TSV --input that has the texts"},
      {"context-text", &flags.context, "TEXT", "Comes before the text, and is not scored"},
  });
  command_line.exclusive({"text", "file", "input"});
  command_line.exclusive({"column", "context-text"});
  command_line.add(settings_of(flags.request));
  flags.engine.add_to(command_line);
  command_line.add({
      {"words", &flags.request.words, "", "Write each word's surprisal, in bits"},
      {"boundary-correction", &flags.request.word_boundary_correction, "",
       "--words, corrected as by Pimentel and Meister (2024)"},
      {"logits", &flags.logits, "FILE.npy",
       "Write one text's logits, as float32 [tokens, vocabulary]"},
  });
  command_line.parse(arguments);
  if (!flags.text && !flags.file && !flags.input && !flags.engine.dry_run) {
    fail(ErrorCode::invalid_input, "give --text, --file or --input; --help has examples");
  }
  if (flags.column && !flags.input) {
    fail(ErrorCode::invalid_input, "--column needs the table as --input");
  }
  if (flags.text) check_text(*flags.text, "--text");
  if (flags.context) check_text(*flags.context, "--context-text");
  flags.request.context = flags.context.value_or("");
  flags.request.words |= flags.request.word_boundary_correction;
  return flags;
}

/// The flags' request, with what the line changes. Data sets have columns of their own, so an
/// unknown key is no error.
gpt2::ScoreRequest read_request(const Entry& entry, gpt2::ScoreRequest request) {
  Settings settings = settings_of(request);
  settings.insert(settings.end(), {{"text", &request.text},
                                   {"tokens", &request.tokens},
                                   {"context", &request.context},
                                   {"continuation", &request.text}});
  const std::vector<std::string> unknown = entry.read(settings);
  if (int{entry.has("text")} + int{entry.has("tokens")} + int{entry.has("continuation")} != 1) {
    fail(ErrorCode::invalid_input,
         R"(give either "text", "tokens", or "context" and "continuation")");
  }
  for (const std::string& key : unknown) {
    say_once(Level::warning, concat("the key \"", key, "\" is ignored"));
  }
  return request;
}

/// Logits go to the file as they are computed: a whole text's would take 200 MB.
void send_logits(gpt2::ScoreRequest& request, const gpt2::Tokenizer& tokenizer, NpyFile& file) {
  if (!request.context.empty()) {
    fail(ErrorCode::invalid_input, "--logits takes no context; give it as part of the text");
  }
  const std::size_t rows =
      (request.bos ? 1 : 0) + request.tokens.size() +
      take(tokenizer.encode(request.text, {.special_tokens = request.special_tokens})).size();
  request.on_logits = [&file, rows](std::size_t /*position*/, std::span<const float> logits) {
    file.add_row(logits, rows);
  };
}

RowPer row_unit(const Flags& flags) { return flags.request.words ? RowPer::word : RowPer::text; }

Renderer renderer_for(const Flags& flags, const Label& label) {
  if (flags.engine.json) return scores_as_json(label, flags.request);
  Renderer rows = scores_as_rows(row_unit(flags), label);
  if (!flags.text || !output_takes_colour()) return rows;
  return [rows](const gpt2::Event& event) {
    if (event.scores != nullptr) show_shaded(*event.scores);
    return rows(event);
  };
}

void score(Arguments arguments) {
  Flags flags = parse_flags(arguments);
  flags.request.text = flags.file ? read_text(*flags.file) : flags.text.value_or("");
  std::optional<BatchFile> batch;
  if (flags.input) batch.emplace(*flags.input, BatchFile::Lines::json_or_text, flags.column);
  if (flags.logits && batch && !batch->has_one_entry()) {
    fail(ErrorCode::invalid_input, "--logits takes one text, so --input must have one line");
  }
  std::optional<NpyFile> logits;
  if (flags.logits && !flags.engine.dry_run) logits.emplace(path_of(*flags.logits));

  const std::filesystem::path model = find_model(flags.engine);
  const int texts =
      batch ? batch->count_ahead(EngineFlags::most_by_default, [](const Entry&) { return 1; }) : 1;
  auto engines = open_engines(model, flags.engine, texts);
  const gpt2::Tokenizer tokenizer = engines.front().tokenizer();

  const bool json = flags.engine.json;
  const auto make_job = [&](const Label& label, gpt2::ScoreRequest request) -> Job {
    if (request.text.empty() && request.tokens.empty())
      say_once(Level::warning, "the text is empty");
    warn_of_hidden_characters(request.context + request.text);
    if (logits) send_logits(request, tokenizer, *logits);
    return {std::move(request), renderer_for(flags, label)};
  };
  Runner runner(engines, json);
  if (batch) {
    check_settings(engines.front(), flags.request);
    if (!json) write_output(table_header(row_unit(flags), batch->other_columns()));
    runner.run(*batch, [&](const Entry& entry) {
      return make_job(entry.label, read_request(entry, flags.request));
    });
  } else {
    runner.run(make_job({}, flags.request));
  }
  if (logits) logits->finish();
}

}  // namespace
}  // namespace cli

int main(int argc, char** argv) { return cli::run_program(argc, argv, cli::score); }
