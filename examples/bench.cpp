// Measures the engine's speed, and holds it against what this machine can do.
#include <algorithm>

#include "bench/report.hpp"
#include "bench/stopwatch.hpp"
#include "bench/workload.hpp"
#include "common/console.hpp"
#include "common/failure.hpp"
#include "common/open_engine.hpp"
#include "common/output.hpp"
#include "common/process.hpp"

namespace cli {
namespace {

constexpr const char* examples =
    R"(  bench
  bench --batch-size 16 --threads 2
  GPT2_ISA=avx2 bench --precision f32 --rounds 5 --no-limits --json)";

struct Flags {
  int prompt_tokens = 0;
  int tokens = 0;
  int rounds = 3;
  bool limits = true;
  EngineFlags engine;
};

Flags parse_flags(Arguments arguments) {
  Flags flags;
  CommandLine command_line(
      "Measures speed and memory, with one request unless --batch-size is given.", examples);
  command_line.section("Work");
  command_line.add({
      {"prompt-tokens", &flags.prompt_tokens, "N", "The prompt's length (default: 512)", 1},
      {"tokens", &flags.tokens, "N", "Tokens that each request generates (default: 128)", 1},
      {"rounds", &flags.rounds, "N", "Speeds are medians over this many rounds", 1},
      {"no-limits", Negated{&flags.limits}, "", "Do not measure the machine's own limits"},
  });
  flags.engine.add_to(command_line);
  command_line.parse(arguments);
  return flags;
}

/// A default shrinks to fit a short context. A length that was asked for does not.
int length(const char* flag, int asked, int usual, int most) {
  if (asked > most || most < 1) {
    fail(ErrorCode::invalid_input, "the context has room for ", flag, ' ', std::max(most, 0),
         " at most");
  }
  return asked > 0 ? asked : std::min(usual, most);
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

Measurements measure_engine(Flags flags) {
  const std::filesystem::path model = find_model(flags.engine);
  Measurements measured{.model = flags.engine.model.name,
                        .precision = flags.engine.options.precision,
                        .rounds = flags.rounds};
  const Stopwatch stopwatch;
  gpt2::Engine engine = open_engine(model, flags.engine, 1);
  measured.load_seconds = stopwatch.seconds();
  Workload workload(engine);
  measured.first_token_seconds = measured.load_seconds + workload.prompt_seconds(1);

  // Every run stays inside the context, so that no window is recomputed.
  const gpt2::Plan& plan = measured.plan = engine.plan();
  measured.prompt_tokens = length("--prompt-tokens", flags.prompt_tokens, 512, plan.context);
  measured.tokens = length("--tokens", flags.tokens, 128, plan.context - 1);
  measured.late_position = plan.context - measured.tokens;

  std::vector<double> prompt;
  std::vector<double> generation;
  std::vector<double> late;
  ProgressBar bar("measuring");
  for (int round = 0; round < flags.rounds; ++round) {
    prompt.push_back(measured.prompt_tokens / workload.prompt_seconds(measured.prompt_tokens));
    generation.push_back(workload.generation_rate(plan.batch_size, 1, measured.tokens));
    late.push_back(workload.generation_rate(1, measured.late_position, measured.tokens));
    bar.show((round + 1.0) / flags.rounds);
  }
  measured.prompt_rate = median(prompt);
  measured.generation_rate = median(generation);
  measured.late_rate = median(late);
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
