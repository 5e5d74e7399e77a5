#include "cpu/workers.hpp"

#include <algorithm>

#include "support/test.hpp"

namespace gpt2::test {
namespace {

using cpu::Workers;

/// Its counts are plain numbers, so that ThreadSanitizer checks the order too.
class Counter final : public cpu::Work {
 public:
  explicit Counter(const std::vector<int>& tiles) {
    for (const int count : tiles) runs.emplace_back(count);
  }

  void run_tile(int phase, int tile, int /*thread*/) noexcept override {
    const bool early = phase > 0 && std::ranges::count(runs[phase - 1], 0) > 0;
    runs[phase][tile] += early ? 100 : 1;
  }

  std::vector<std::vector<int>> runs;
};

TEST_CASE("each tile runs once, after all of the phase before, however often the work is paused") {
  const int threads = GENERATE(1, 2, 3, 11);
  Workers workers(threads);
  const std::vector<int> tiles = {1, 7, 2, 1, 40, 3, 11};
  for (int round = 0; round < 50; ++round) {
    Counter counter(tiles);
    workers.begin(counter, tiles);
    while (!workers.run(Clock::now() + std::chrono::microseconds(round % 10 * 5))) {
    }
    for (const auto& phase : counter.runs)
      REQUIRE(std::ranges::count(phase, 1) == std::ssize(phase));
  }
}

TEST_CASE("the caller does not wait past its deadline for a worker that is stuck") {
  struct Stuck final : cpu::Work {
    void run_tile(int /*phase*/, int /*tile*/, int thread) noexcept override {
      if (thread == 0) return std::this_thread::sleep_for(std::chrono::milliseconds(1));
      worker_stuck = true;
      while (!released) std::this_thread::yield();
    }
    std::atomic<bool> worker_stuck = false;
    std::atomic<bool> released = false;
  } work;

  Workers workers(2);
  const std::vector<int> tiles = {2};
  // If `run` waited for the worker, which only we can release, this test would never end.
  bool finished = true;
  for (int tries = 0; finished && tries < 5000; ++tries) {
    workers.begin(work, tiles);
    do {
      finished = workers.run(Clock::now() + std::chrono::milliseconds(5));
    } while (!finished && !work.worker_stuck);
  }
  CHECK_FALSE(finished);
  work.released = true;
  CHECK(workers.run(Deadline::max()));
}

}  // namespace
}  // namespace gpt2::test
