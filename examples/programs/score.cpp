// Says how likely a text is, token by token.
#include <algorithm>
#include <limits>
#include <utility>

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
  score --input stories.tsv --column word --join-by item --bos --entropy
  score --file book.txt --stride 512
  score --input sentences.txt --json > scores.jsonl
  score --input texts.jsonl --precision int8 --batch-size 50 --memory 256M
  score --file page.txt --logits logits.npy
  score --file page.txt --hidden-states states.npy --hidden-layers 6,12)";

struct Flags {
  std::optional<std::string> text;
  std::optional<std::string> file;
  std::optional<std::string> input;
  TextFlags texts;
  std::optional<std::string> logits;
  std::optional<std::string> hidden_states;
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
  if (!flags.texts.request.hidden_layers.empty() && !flags.hidden_states) {
    fail(ErrorCode::invalid_input, "--hidden-layers needs a file for them, as --hidden-states");
  }
  if (flags.text) check_text(*flags.text, "--text");
  if (flags.texts.context) check_text(*flags.texts.context, "--context-text");
  check_text(flags.texts.separator, "--separator");
}

void add_layers(const std::string& list, std::vector<int>& layers) {
  for (std::size_t start = 0; start <= list.size();) {
    const std::string number = list.substr(start, list.find(',', start) - start);
    layers.push_back(parse_integer(number, std::numeric_limits<int>::min()));
    start += number.size() + 1;
  }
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
      {"join-by", &columns.join_by, "NAME",
       "Rows are words; neighbours that agree in NAME are one text"},
      {"separator", &flags.texts.separator, "TEXT",
       "Goes between the cells of one text (default: a space)"},
  });
  command_line.exclusive({"context-column"});
  flags.engine.add_to(command_line);
  command_line.add({
      {"words", &request.words, "", "Write each word's surprisal, in bits"},
      {"boundary-correction", &request.word_boundary_correction, "",
       "--words, corrected as by Pimentel and Meister (2024)"},
      {"split-punctuation", &request.split_punctuation, "",
       "--words, with punctuation apart from its word"},
      {"entropy", &request.entropy, "", "Write the entropy before each token, in bits"},
      {"logits", &flags.logits, "FILE.npy",
       "Write one text's logits, as float32 [tokens, vocabulary]"},
      {"hidden-states", &flags.hidden_states, "FILE.npy",
       "Write one text's states, as float32 [layers, tokens, width]"},
  });
  command_line.add("hidden-layers", "N[,N...]",
                   "Their layers; 0 is the embedding (default: -1, the last)",
                   [&](const std::string& list) { add_layers(list, request.hidden_layers); });
  command_line.parse(arguments);
  check_flags(flags);
  request.words |=
      request.word_boundary_correction || request.split_punctuation || !columns.join_by.empty();
  if (flags.hidden_states && request.hidden_layers.empty()) request.hidden_layers = {-1};
  return flags;
}

/// Logits go to the file as they are computed: a whole text's would take 200 MB.
void send_logits(gpt2::ScoreRequest& request, gpt2::Engine& engine, NpyFile& file) {
  if (!request.context.empty()) {
    fail(ErrorCode::invalid_input, "--logits takes no context; give it as part of the text");
  }
  // The file's header needs the number of tokens. Without `logprobs`, this only tokenizes.
  const std::size_t rows = take(engine.score({.text = request.text,
                                              .tokens = request.tokens,
                                              .bos = request.bos,
                                              .special_tokens = request.special_tokens,
                                              .logprobs = false,
                                              .word_list = request.word_list,
                                              .word_separator = request.word_separator}))
                               .tokens.size();
  request.on_logits = [&file, rows](std::size_t /*position*/, std::span<const float> logits) {
    file.add(logits, {rows, logits.size()});
  };
}

/// A table's header is written first, so the first lines decide whether it has an `id` column.
Report report_for(const Flags& flags, std::optional<BatchFile>& batch) {
  Report report{.words = flags.texts.request.words,
                .column = flags.texts.columns.texts.size() > 1,
                .entropy = flags.texts.request.entropy,
                .joins_rows = !flags.texts.columns.join_by.empty()};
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
    if (writes_files() && batch_ && batch_->look_ahead(2, 2).size() != 1) {
      fail(ErrorCode::invalid_input, "{} takes one text, so --input must have one line",
           flags_.logits ? "--logits" : "--hidden-states");
    }
    if (!flags_.engine.dry_run) open_files();
  }

  void run() {
    const std::filesystem::path model = find_model(flags_.engine);
    const auto one = [](const BatchLine& /*line*/) { return 1; };
    const int texts = batch_ ? batch_->count_ahead(EngineFlags::most_by_default, one) : 1;
    engines_ = open_engines(model, flags_.engine, texts);
    if (batch_) check_settings(engines_.front(), flags_.texts.request);
    report_ = report_for(flags_, batch_);

    // Writing to a closed pipe ends the program, so any .npy file is finished before the header.
    header_due_ = !flags_.engine.json;
    Runner runner(engines_, {.json = flags_.engine.json});
    if (batch_ && !writes_files()) write_header(write_output);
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
  bool writes_files() const { return flags_.logits || flags_.hidden_states; }

  void open_files() {
    const auto place = [](const std::string& name) {
      return std::filesystem::weakly_canonical(
          std::filesystem::absolute(place_to_write(path_of(name))));
    };
    if (flags_.logits && flags_.hidden_states &&
        place(*flags_.logits) == place(*flags_.hidden_states)) {
      fail(ErrorCode::invalid_input, "--logits and --hidden-states need a file each");
    }
    if (flags_.logits) logits_.emplace(path_of(*flags_.logits));
    if (flags_.hidden_states) states_.emplace(path_of(*flags_.hidden_states));
  }

  void finish_files(const gpt2::Scores& scores) {
    if (logits_) logits_->finish();
    if (!states_) return;
    const auto width = static_cast<std::size_t>(engines_.front().plan().model.width);
    for (const std::vector<float>& layer : scores.hidden) {
      states_->add(layer, {scores.hidden.size(), scores.tokens.size(), width});
    }
    states_->finish();
  }

  Job job(const Label& label, gpt2::ScoreRequest request) {
    if (logits_) send_logits(request, engines_.front(), *logits_);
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
    finish_files(scores);
    if (flags_.engine.json) return write_json(scores, label, report_, write);
    if (!batch_ && !flags_.file && output_takes_colour()) show_shaded(scores);
    write_header(write);
    write_table_rows(scores, label, report_, write);
  }

  Flags flags_;
  std::optional<BatchFile> batch_;
  std::optional<NpyFile> logits_;
  std::optional<NpyFile> states_;
  std::vector<gpt2::Engine> engines_;
  Report report_;
  bool header_due_ = false;
};

void score(Arguments arguments) { ScoreRun(parse_flags(arguments)).run(); }

}  // namespace
}  // namespace cli

int main(int argc, char** argv) { return cli::run_program(argc, argv, cli::score); }
