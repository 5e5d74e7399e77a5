// How well `step(2ms)` keeps its time, and how much speed that costs.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <thread>
#include <vector>

#include "gpt2/gpt2.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::duration<double, std::milli>;

constexpr auto slice = 2ms;
constexpr int rounds = 3;

struct Work {
  const char* title;
  int prompt_tokens;
  int tokens;
};

/// Each has an opening of its own, so that no page is reused.
void submit(gpt2::Engine& engine, const Work& work) {
  static gpt2::Token opening = 0;
  std::vector<gpt2::Token> tokens(work.prompt_tokens);
  std::iota(tokens.begin(), tokens.end(), ++opening);
  if (!engine.submit({.max_tokens = work.tokens, .ignore_eos = true, .tokens = tokens}))
    std::abort();
}

double unsliced_ms(gpt2::Engine& engine, const Work& work) {
  submit(engine, work);
  const auto start = Clock::now();
  while (!engine.idle()) engine.step();
  return Milliseconds(Clock::now() - start).count();
}

/// Between steps the game has the rest of its frame, and the workers fall asleep.
std::vector<double> steps_ms(gpt2::Engine& engine, const Work& work) {
  submit(engine, work);
  std::vector<double> steps;
  while (!engine.idle()) {
    const auto start = Clock::now();
    engine.step(slice);
    steps.push_back(Milliseconds(Clock::now() - start).count());
    std::this_thread::sleep_until(start + 16667us);
  }
  return steps;
}

double percentile(std::vector<double> values, std::size_t percent) {
  std::ranges::sort(values);
  return values[(values.size() - 1) * percent / 100];
}

void measure(gpt2::Engine& engine, const Work& work) {
  std::vector<double> steps;
  std::vector<double> speeds;
  for (int round = 0; round < rounds; ++round) {
    const double whole = unsliced_ms(engine, work);
    const std::vector<double> sliced = steps_ms(engine, work);
    steps.insert(steps.end(), sliced.begin(), sliced.end());
    speeds.push_back(whole / (double(sliced.size()) * Milliseconds(slice).count()));
  }
  std::printf("| %-32s | %7d | %5zu | %6.2f | %6.2f | %7.2f | %9.0f%% |\n", work.title,
              engine.plan().threads, steps.size(), percentile(steps, 50), percentile(steps, 99),
              percentile(steps, 100), 100 * percentile(speeds, 50));
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: frame MODEL_FOLDER\n", stderr);
    return 2;
  }
  std::puts("Times of step(2ms) in ms, once a frame at 60 frames a second, at int8 in 200 MiB.\n");
  std::puts(
      "| work                             | threads | steps | median |    p99 | longest | speed "
      "kept |");
  std::puts(
      "| -------------------------------- | ------- | ----- | ------ | ------ | ------- | "
      "---------- |");
  for (const int threads : {1, 2}) {
    auto engine = gpt2::Engine::open(argv[1], {.memory = gpt2::MiB(200), .threads = threads});
    if (!engine) {
      std::fprintf(stderr, "error: %s\n", engine.error().message.c_str());
      return 1;
    }
    measure(*engine, {"generation, 64 tokens", 1, 64});
    measure(*engine, {"1,000-token prompt", 1000, 1});
    measure(*engine, {"1,020 tokens, then a window move", 1020, 12});
  }
}
