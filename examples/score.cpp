// Says how likely a text is, token by token.
#include "common/console.hpp"
#include "common/failure.hpp"
#include "common/npy_file.hpp"
#include "common/open_engine.hpp"
#include "common/output.hpp"
#include "common/request_settings.hpp"
#include "common/runner.hpp"

namespace cli {
namespace {

constexpr const char* examples =
    R"(  score --text "The cat sat on the mat." --bos
  score --input sentences.txt --json > scores.jsonl
  score --input texts.jsonl --precision int8 --batch-size 50 --memory 256M
  score --file page.txt --logits logits.npy)";

struct Flags {
  gpt2::ScoreRequest request;
  std::optional<std::string> text;
  std::optional<std::string> file;
  std::optional<std::string> input;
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
      {"file", &flags.file, "FILE|-", "One text from a file, less its last newline"},
      {"input", &flags.input, "FILE|-", "A text on each line, or JSON Lines with text or tokens"},
  });
  command_line.exclusive({"text", "file", "input"});
  command_line.add(settings_of(flags.request));
  flags.engine.add_to(command_line);
  command_line.add({{"logits", &flags.logits, "FILE.npy",
                     "Write one text's logits, as float32 [tokens, vocabulary]"}});
  command_line.parse(arguments);
  if (!flags.text && !flags.file && !flags.input && !flags.engine.dry_run) {
    fail(ErrorCode::invalid_input, "give --text, --file or --input; --help has examples");
  }
  return flags;
}

/// The flags' request, with what the line changes. Data sets have columns of their own, so an
/// unknown key is no error.
gpt2::ScoreRequest read_request(const Entry& entry, gpt2::ScoreRequest request) {
  Settings settings = settings_of(request);
  settings.insert(settings.end(), {{"text", &request.text}, {"tokens", &request.tokens}});
  const std::vector<std::string> unknown = entry.read(settings);
  if (entry.has("text") == entry.has("tokens")) {
    fail(ErrorCode::invalid_input, R"(give either "text" or "tokens")");
  }
  for (const std::string& key : unknown) {
    say_once(Level::warning, concat("the key \"", key, "\" is ignored"));
  }
  return request;
}

/// Logits go to the file as they are computed: a whole text's would take 200 MB.
void send_logits(gpt2::ScoreRequest& request, const gpt2::Tokenizer& tokenizer, NpyFile& file) {
  const std::size_t rows =
      (request.bos ? 1 : 0) + request.tokens.size() +
      take(tokenizer.encode(request.text, {.special_tokens = request.special_tokens})).size();
  request.on_logits = [&file, rows](std::size_t /*position*/, std::span<const float> logits) {
    file.add_row(logits, rows);
  };
}

void score(Arguments arguments) {
  Flags flags = parse_flags(arguments);
  flags.request.text = flags.file ? read_text(*flags.file) : flags.text.value_or("");
  std::optional<BatchFile> batch;
  if (flags.input) batch.emplace(*flags.input, BatchFile::Lines::json_or_text);
  if (flags.logits && batch && !batch->has_one_entry()) {
    fail(ErrorCode::invalid_input, "--logits takes one text, so --input must have one line");
  }
  std::optional<NpyFile> logits;
  if (flags.logits && !flags.engine.dry_run) logits.emplace(*flags.logits);

  const std::filesystem::path model = find_model(flags.engine);
  const int texts =
      batch ? batch->count_ahead(EngineFlags::most_by_default, [](const Entry&) { return 1; }) : 1;
  gpt2::Engine engine = open_engine(model, flags.engine, texts);

  const bool json = flags.engine.json;
  const auto make_job = [&](const Label& label, gpt2::ScoreRequest request) -> Job {
    if (logits) send_logits(request, engine.tokenizer(), *logits);
    return {std::move(request), json ? scores_as_json(label) : scores_as_row(label)};
  };
  Runner runner(engine, json);
  if (batch) {
    if (!json) write_output(scores_header);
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
