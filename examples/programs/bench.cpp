// Measures the engine's speed, and holds it against what this machine can do.
#include <algorithm>

#include "batch/open_engine.hpp"
#include "bench/machine.hpp"
#include "bench/report.hpp"
#include "bench/workload.hpp"
#include "system/process.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr const char* examples =
    R"(  bench
  bench --batch-size 16 --threads 2
  bench --work generation --prompt "The old map" --prompt "Dear Sir," --rounds 1
  bench --work prompt --profile
  GPT2_ISA=avx2 bench --precision f32 --rounds 5 --no-limits --json)";

struct Flags {
  int prompt_tokens = 0;
  int tokens = 0;
  int rounds = 3;
  std::vector<Work> works = {Work::prompt, Work::generation, Work::late, Work::scoring};
  Texts texts;
  bool profile = false;
  bool limits = true;
  EngineFlags engine;
};

Work parse_work(const std::string& name) {
  if (name == "prompt") return Work::prompt;
  if (name == "generation") return Work::generation;
  if (name == "late") return Work::late;
  if (name == "scoring") return Work::scoring;
  fail(ErrorCode::invalid_input, "must be prompt, generation, late or scoring, not '{}'", name);
}

Flags parse_flags(Arguments arguments) {
  Flags flags;
  CommandLine command_line(
      "Measures speed and memory, with one request unless --batch-size is given.", examples);
  command_line.section("Work");
  command_line.add("work", "NAME", "Time only this: prompt, generation, late or scoring",
                   [&](const std::string& name) { flags.works = {parse_work(name)}; });
  command_line.add({
      {"prompt-tokens", &flags.prompt_tokens, "N", "The prompt's length (default: 512)", 1},
      {"tokens", &flags.tokens, "N", "Tokens that each request generates (default: 128)", 1},
      {"prompt", &flags.texts.prompts, "TEXT",
       "Generation continues each such text in turn (default: random tokens)"},
      {"greedy", &flags.texts.greedy, "", "Generate the likeliest tokens, in place of sampling"},
      {"rounds", &flags.rounds, "N", "Speeds are medians over this many rounds", 1},
      {"profile", &flags.profile, "", "Show where the time goes, stage by stage, on a CPU"},
      flags.engine.no_draft(),
      {"no-limits", Negated{&flags.limits}, "", "Do not measure the machine's own limits"},
  });
  flags.engine.add_to(command_line);
  command_line.parse(arguments);
  return flags;
}

/// A default shrinks to fit a short context. A length that was asked for does not.
int length(const char* flag, int asked, int usual, int most) {
  if (asked > most || most < 1) {
    fail(ErrorCode::invalid_input, "the context has room for {} {} at most", flag,
         std::max(most, 0));
  }
  return asked > 0 ? asked : std::min(usual, most);
}

Timing time_once(Work work, Workload& workload, const Measurements& sizes) {
  if (work == Work::prompt) return workload.prompt(sizes.prompt_tokens);
  const int room = sizes.late_position;
  if (work == Work::generation)
    return workload.generation(sizes.plan.batch_size, 1, room, sizes.tokens);
  if (work == Work::late) return workload.generation(1, room, room, sizes.tokens);
  return workload.scoring(sizes.plan.context);
}

/// Of two middle rounds, the slower.
Timing median(std::vector<Timing> rounds) {
  std::ranges::sort(rounds, {}, &Timing::rate);
  return rounds[(rounds.size() - 1) / 2];
}

Measurements measure_engine(Flags flags) {
  const std::filesystem::path model = find_model(flags.engine);
  Measurements measured{
      .model = flags.engine.model.name, .rounds = flags.rounds, .profile = flags.profile};
  const Stopwatch stopwatch;
  gpt2::Engine engine = open_engine(model, flags.engine, 1);
  measured.load_seconds = stopwatch.seconds();
  if (flags.profile && engine.profile().empty()) {
    fail(ErrorCode::invalid_input, "--profile needs --device cpu; on a GPU, use Nsight Systems");
  }
  Workload workload(engine, flags.texts);
  measured.first_token_seconds = measured.load_seconds + workload.prompt(1).seconds;

  // Every run stays inside the context, so that no window is recomputed.
  const gpt2::Plan& plan = measured.plan = engine.plan();
  measured.prompt_tokens = length("--prompt-tokens", flags.prompt_tokens, 512, plan.context);
  measured.tokens = length("--tokens", flags.tokens, 128, plan.context - 1);
  measured.late_position = plan.context - measured.tokens;

  std::map<Work, std::vector<Timing>> rounds;
  ProgressBar bar("measuring");
  for (int round = 0; round < flags.rounds; ++round) {
    for (const Work work : flags.works) rounds[work].push_back(time_once(work, workload, measured));
    bar.show((round + 1.0) / flags.rounds);
  }
  for (const auto& [work, timings] : rounds) measured.timings[work] = median(timings);
  measured.peak_bytes = peak_resident_bytes();
  return measured;
}

void bench(Arguments arguments) {
  const Flags flags = parse_flags(arguments);
  Measurements measured = measure_engine(flags);
  // The engine is closed by now, so this stays within its budget.
  if (flags.limits) {
    measured.limits = measure_limits(measured.plan);
    if (!measured.limits) say(Level::info, "no limits are measured for " + measured.plan.device);
  }
  write_output(flags.engine.json ? report_as_json(measured) : report_as_text(measured));
}

}  // namespace
}  // namespace cli

int main(int argc, char** argv) { return cli::run_program(argc, argv, cli::bench); }
