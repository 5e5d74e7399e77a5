// Says how likely a text is, token by token.
#include <algorithm>

#include "batch/open_engine.hpp"
#include "batch/runner.hpp"
#include "files/npy_file.hpp"
#include "flags/setting.hpp"
#include "score/report.hpp"
#include "score/texts.hpp"
#include "system/disk.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr const char* examples =
    R"(  score --text "The cat sat on the mat." --bos
  score --context-text "The capital of France is" --text " Paris"
  score --input items.csv --column sentence --words --bos > surprisals.tsv
  score --input pairs.csv --context-column prefix --column good --column bad
  score --file book.txt --stride 512
  score --input sentences.txt --json > scores.jsonl
  score --input texts.jsonl --precision int8 --batch-size 50 --memory 256M
  score --file page.txt --logits logits.npy)";

struct Flags {
  std::optional<std::string> text;
  std::optional<std::string> file;
  std::optional<std::string> input;
  TextFlags texts;
  std::optional<std::string> logits;
  EngineFlags engine;
};

void check_flags(const Flags& flags) {
  const StimulusColumns& columns = flags.texts.columns;
  if (!flags.text && !flags.file && !flags.input && !flags.engine.dry_run) {
    fail(ErrorCode::invalid_input, "give --text, --file or --input; --help has examples");
  }
  if (columns.texts.empty() && (columns.context || !columns.join_by.empty())) {
    fail(ErrorCode::invalid_input, "{} needs --column, which names the column of the texts",
         columns.context ? "--context-column" : "--join-by");
  }
  if (!columns.texts.empty() && !flags.input) {
    fail(ErrorCode::invalid_input, "--column needs the table as --input");
  }
  if (!columns.texts.empty() && flags.texts.context) {
    fail(ErrorCode::invalid_input,
         "a table's contexts come from --context-column; leave out "
         "--context-text");
  }
  if (flags.text) check_text(*flags.text, "--text");
  if (flags.texts.context) check_text(*flags.texts.context, "--context-text");
  check_text(flags.texts.separator, "--separator");
}

Flags parse_flags(Arguments arguments) {
  Flags flags;
  gpt2::ScoreRequest& request = flags.texts.request;
  StimulusColumns& columns = flags.texts.columns;
  flags.engine.options.precision = gpt2::Precision::f32;
  CommandLine command_line("Scores texts with GPT-2, in natural logs.", examples);
  command_line.section("Input");
  command_line.add({
      {"text", &flags.text, "TEXT", "One text"},
      {"file", &flags.file, "FILE|-", "One text, without its one final line end"},
      {"input", &flags.input, "FILE|-", "A text on each line, JSON Lines, or a table"},
      {"context-text", &flags.texts.context, "TEXT", "Comes before the text, and is not scored"},
  });
  command_line.exclusive({"text", "file", "input"});
  command_line.exclusive({"context-text"});
  command_line.add(settings_of(request));
  command_line.section("Tables (a CSV or TSV as --input)");
  command_line.add({
      {"column", &columns.texts, "NAME", "The column that has the texts; may be repeated"},
      {"context-column", &columns.context, "NAME", "The column that has each text's context"},
      {"separator", &flags.texts.separator, "TEXT",
       "Goes between the cells of one text (default: a space)"},
  });
  command_line.exclusive({"context-column"});
  flags.engine.add_to(command_line);
  command_line.add({
      {"words", &request.words, "", "Write each word's surprisal, in bits"},
      {"boundary-correction", &request.word_boundary_correction, "",
       "--words, corrected as by Pimentel and Meister (2024)"},
      {"logits", &flags.logits, "FILE.npy",
       "Write one text's logits, as float32 [tokens, vocabulary]"},
  });
  command_line.parse(arguments);
  check_flags(flags);
  request.words |= request.word_boundary_correction;
  return flags;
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
    file.add(logits, {rows, logits.size()});
  };
}

/// A table's header is written first, so the first lines decide whether it has an `id` column.
Report report_for(const Flags& flags, std::optional<BatchFile>& batch) {
  Report report{.words = flags.texts.request.words, .column = flags.texts.columns.texts.size() > 1};
  if (!batch) return report;
  constexpr std::size_t first_lines = 1000;
  const std::deque<BatchLine>& lines = batch->look_ahead(1, first_lines);
  warn_of_single_words(lines, flags.texts);
  report.id = std::any_of(lines.begin(), lines.end(), [](auto& line) { return line.has("id"); });
  report.other_columns.assign(batch->other_columns().begin(), batch->other_columns().end());
  return report;
}

/// One run of the program, with the files that it writes beside its output.
class ScoreRun {
 public:
  explicit ScoreRun(Flags flags) : flags_(std::move(flags)) {
    if (flags_.file) flags_.text = read_text(*flags_.file);
    if (flags_.input) {
      batch_.emplace(*flags_.input, BatchFile::Lines::json_or_text, flags_.texts.columns);
    }
    if (flags_.logits && batch_ && batch_->look_ahead(2, 2).size() != 1) {
      fail(ErrorCode::invalid_input, "--logits takes one text, so --input must have one line");
    }
    if (flags_.logits && !flags_.engine.dry_run) logits_.emplace(path_of(*flags_.logits));
  }

  void run() {
    const std::filesystem::path model = find_model(flags_.engine);
    const auto one = [](const BatchLine& /*line*/) { return 1; };
    const int texts = batch_ ? batch_->count_ahead(EngineFlags::most_by_default, one) : 1;
    engines_ = open_engines(model, flags_.engine, texts);
    if (batch_) check_settings(engines_.front(), flags_.texts.request);
    report_ = report_for(flags_, batch_);

    // With a file to write, the header waits for that: a closed pipe would end the program.
    header_due_ = !flags_.engine.json;
    if (batch_ && !logits_) write_header(write_output);
    Runner runner(engines_, {.json = flags_.engine.json});
    if (!batch_) return runner.run(job({}, request_for(std::move(*flags_.text), flags_.texts)));
    runner.run(*batch_, [&](const BatchLine& line) {
      if (line.has("id") && !report_.id && !flags_.engine.json) {
        fail(ErrorCode::invalid_input,
             R"(the table has no column for this "id", since the first lines have none; )"
             "give the first line one, or use --json");
      }
      return job(line.label, request_for(line, flags_.texts));
    });
  }

 private:
  Job job(const Label& label, gpt2::ScoreRequest request) {
    if (logits_) send_logits(request, engines_.front().tokenizer(), *logits_);
    return {std::move(request), [this, label](const gpt2::Event& event, const Write& write) {
              if (event.scores != nullptr) {
                write_result(*event.scores, label, write);
              } else if (event.finish == gpt2::Finish::cancelled && flags_.engine.json) {
                write(error_as_json(label, {ErrorCode::cancelled, "interrupted"}));
              }
            }};
  }

  void write_header(const Write& write) {
    if (std::exchange(header_due_, false)) write(table_header(report_));
  }

  void write_result(const gpt2::Scores& scores, const Label& label, const Write& write) {
    if (logits_) logits_->finish();
    if (flags_.engine.json) return write_json(scores, label, report_, write);
    if (!batch_ && !flags_.file && output_takes_colour()) show_shaded(scores);
    write_header(write);
    write_table_rows(scores, label, report_, write);
  }

  Flags flags_;
  std::optional<BatchFile> batch_;
  std::optional<NpyFile> logits_;
  std::vector<gpt2::Engine> engines_;
  Report report_;
  bool header_due_ = false;
};

void score(Arguments arguments) { ScoreRun(parse_flags(arguments)).run(); }

}  // namespace
}  // namespace cli

int main(int argc, char** argv) { return cli::run_program(argc, argv, cli::score); }
