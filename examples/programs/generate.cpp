// Continues a prompt, or each prompt of a batch file.
#include <algorithm>
#include <limits>
#include <random>

#include "batch/open_engine.hpp"
#include "batch/runner.hpp"
#include "flags/setting.hpp"
#include "generate/grammars.hpp"
#include "generate/writing_loop.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr const char* examples =
    R"(  generate --prompt "The lighthouse keeper"
  generate --prompt "Dear diary," --samples 4 --seed 7 --stop $'\n'
  generate --interactive --story draft.txt --min-tokens 20 --end-at-sentence
  generate --prompt "The knight drew his" --choice " sword." --choice " bow." --json
  generate --prompt "Her number is" --regex ' [0-9]{3}-[0-9]{4}'
  generate --model gpt2-xl --memory 2G --dry-run
  echo '{"prompt": "Once", "max_tokens": 20, "id": "a"}' | generate --input - --json)";

struct Flags {
  gpt2::Request request;
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_file;
  std::optional<std::string> input;
  bool interactive = false;
  std::optional<std::string> story;
  std::optional<GrammarSource> grammar;
  bool in_order = true;
  EngineFlags engine;
};

void add_openai_spellings(CommandLine& command_line, gpt2::Request& request) {
  command_line.section("OpenAI's spellings");
  command_line.alias("model_name", "model");
  command_line.alias("models_dir", "models-dir");
  command_line.alias("batch_size", "batch-size");
  command_line.alias("top_k", "top-k");
  command_line.add("top_p", "P", "As --top-p; 0 is off", [&](const std::string& text) {
    const float top_p = parse_number(text, 0);
    request.top_p = top_p == 0 ? 1 : top_p;
  });
  command_line.add("nsamples", "N", "As --samples; 0 is endless", [&](const std::string& text) {
    const int samples = parse_integer(text, 0);
    request.samples = samples == 0 ? std::numeric_limits<int>::max() : samples;
  });
  command_line.add("length", "N", "As --max-tokens with --ignore-eos",
                   [&](const std::string& text) {
                     request.max_tokens = parse_integer(text, 0);
                     request.ignore_eos = true;
                   });
}

void check_flags(const Flags& flags) {
  if (flags.story && !flags.interactive) {
    fail(ErrorCode::invalid_input, "--story needs --interactive");
  }
  if (flags.interactive &&
      (flags.input || flags.engine.json || flags.request.samples > 1 || flags.prompt_file == "-")) {
    fail(ErrorCode::invalid_input,
         "--interactive writes one story from the keyboard; leave out --input, --json, --samples "
         "and --prompt-file -");
  }
  if (!flags.in_order && !flags.engine.json) {
    fail(ErrorCode::invalid_input, "--unordered results are told apart by their index; add --json");
  }
  if (flags.request.logprobs && !flags.engine.json) {
    fail(ErrorCode::invalid_input, "--logprobs are written only as JSON; add --json");
  }
}

Flags parse_flags(Arguments arguments) {
  Flags flags;
  CommandLine command_line("Continues a text with GPT-2.", examples);
  command_line.section("Input (with none, the sample is unconditional)");
  command_line.add({
      {"prompt", &flags.prompt, "TEXT", "The text to continue"},
      {"prompt-file", &flags.prompt_file, "FILE|-", "A file of it, without its final line end"},
      {"input", &flags.input, "FILE|-", "JSON Lines: prompt or tokens, id, and sampling flags"},
      {"interactive", &flags.interactive, "", "Take turns with the model at writing a story"},
      {"story", &flags.story, "FILE", "The story to go on with and save (default: story-N.txt)"},
  });
  command_line.exclusive({"prompt", "prompt-file", "input"});
  command_line.section("Sampling (in --input, keys with underscores)");
  command_line.add(settings_of(flags.request));
  add_grammar_flags(command_line, flags.grammar);
  flags.engine.add_to(command_line);
  command_line.add({{"unordered", Negated{&flags.in_order}, "",
                     "With --json, write each result as soon as it is finished"}});
  command_line.section("Model");
  command_line.add({flags.engine.no_draft()});
  add_openai_spellings(command_line, flags.request);
  command_line.parse(arguments);
  check_flags(flags);
  return flags;
}

/// The flags' request, with what the line changes. A misspelt setting would change the text
/// unnoticed, so an unknown key is an error.
gpt2::Request read_request(const BatchLine& line, gpt2::Request request) {
  Settings settings = settings_of(request);
  settings.insert(
      settings.begin(),
      {{"prompt", &request.prompt}, {"tokens", &request.tokens}, {"resume", &request.resume}});
  settings.push_back({"choices", &request.choices});

  const std::vector<std::string>& others = grammar_keys();
  for (const std::string& key : line.read(settings)) {
    if (std::count(others.begin(), others.end(), key) > 0) continue;
    std::string keys;
    for (const Setting& setting : settings) keys += key_of(setting) + ", ";
    for (const std::string& other : others) keys += other + ", ";
    fail(ErrorCode::invalid_input, "unknown key \"{}\"; the keys are {}and id for data of your own",
         key, keys);
  }
  if (line.has("choice") && line.has("choices")) {
    fail(ErrorCode::invalid_input, R"("choice" and "choices" are the same key; give one)");
  }
  if (line.has("prompt") == line.has("tokens")) {
    fail(ErrorCode::invalid_input,
         R"(give either "prompt" or "tokens"; an empty prompt is unconditional)");
  }
  return request;
}

/// Chosen here, so that it is on the screen before the text, however the run ends.
void choose_seed(gpt2::Request& request) {
  if (request.seed) return;
  request.seed = std::random_device()();
  say(Level::info, "--seed {} replays this run", *request.seed);
}

RunnerOptions runner_options(const Flags& flags) {
  return {.json = flags.engine.json, .priorities = true, .in_order = flags.in_order};
}

gpt2::Request with_prompt(const Flags& flags) {
  gpt2::Request request = flags.request;
  request.prompt = flags.prompt_file ? read_text(*flags.prompt_file) : flags.prompt.value_or("");
  if (flags.prompt_file && request.prompt.empty()) {
    say(Level::warning, "the prompt file is empty, so the sample is unconditional");
  }
  return request;
}

void generate_story(Flags flags) {
  gpt2::Request request = with_prompt(flags);
  StoryFile file(flags.story);
  gpt2::Engine engine = open_engine(find_model(flags.engine), flags.engine, 1);
  GrammarCache grammars(engine.tokenizer());
  if (flags.grammar) request.constraint = grammars.compile(*flags.grammar);
  check_settings(engine, request);
  choose_seed(request);
  write_together(engine, request, file);
}

void generate_one(Flags flags) {
  gpt2::Request request = with_prompt(flags);
  auto engines = open_engines(find_model(flags.engine), flags.engine, request.samples);
  GrammarCache grammars(engines.front().tokenizer());
  if (flags.grammar) request.constraint = grammars.compile(*flags.grammar);
  choose_seed(request);

  const auto banner = request.samples > 1 ? std::optional<std::uint64_t>(1) : std::nullopt;
  const bool json = flags.engine.json;
  Runner(engines, runner_options(flags))
      .run(
          {request, json ? samples_as_json({}, request) : samples_as_text(request.prompt, banner)});
}

void generate_batch(Flags flags, BatchFile file) {
  const std::filesystem::path model = find_model(flags.engine);
  const int samples = file.count_ahead(EngineFlags::most_by_default, [&](const BatchLine& line) {
    return read_request(line, flags.request).samples;
  });
  auto engines = open_engines(model, flags.engine, samples);
  const gpt2::Tokenizer tokenizer = engines.front().tokenizer();
  GrammarCache grammars(tokenizer);
  gpt2::Request defaults = flags.request;
  if (flags.grammar) defaults.constraint = grammars.compile(*flags.grammar);
  check_settings(engines.front(), defaults);
  // JSON records each line's seed, so there each line can draw its own.
  if (!flags.engine.json) choose_seed(defaults);

  std::uint64_t banner = 1;
  Runner(engines, runner_options(flags)).run(file, [&](const BatchLine& line) {
    gpt2::Request request = read_request(line, flags.request);
    // A new seed would give a resumed text another ending.
    if (!request.seed && request.resume.empty()) request.seed = defaults.seed;

    // A line's own choices or grammar replace those of the flags.
    std::optional<GrammarSource> grammar = grammar_in(line);
    const bool has_choices =
        (line.has("choice") || line.has("choices")) && !request.choices.empty();
    if (!has_choices && grammar) request.choices.clear();
    if (!has_choices && !grammar) grammar = flags.grammar;
    const std::size_t compiled_before = grammars.compiled_bytes();
    if (grammar) request.constraint = grammars.compile(*grammar);

    Job job{.request = request,
            .render = {},
            .grammar_bytes = grammars.compiled_bytes() - compiled_before};
    if (flags.engine.json) {
      job.render = samples_as_json(line.label, request);
    } else {
      const std::string prompt =
          request.resume.empty() ? request.prompt + take(tokenizer.decode(request.tokens)) : "";
      job.render =
          samples_as_text(prompt, banner - static_cast<std::uint64_t>(request.first_sample));
      banner += static_cast<std::uint64_t>(request.samples);
    }
    return job;
  });
}

void generate(Arguments arguments) {
  const Flags flags = parse_flags(arguments);
  if (flags.input) {
    generate_batch(flags, BatchFile(*flags.input, BatchFile::Lines::json));
  } else if (flags.interactive) {
    generate_story(flags);
  } else {
    generate_one(flags);
  }
}

}  // namespace
}  // namespace cli

int main(int argc, char** argv) { return cli::run_program(argc, argv, cli::generate); }
