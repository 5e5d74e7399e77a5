#include "bench/machine.hpp"

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

#include <algorithm>
#include <functional>
#include <future>
#include <memory>
#include <new>
#include <numeric>
#include <span>
#include <vector>

#include "system/process.hpp"

namespace cli {
namespace {

/// Repeats `work` on every thread for a while, and returns the best total of what it reports a
/// second.
double best_rate(std::size_t threads, int tries, const std::function<double(std::size_t)>& work) {
  double best = 0;
  for (int attempt = 0; attempt < tries; ++attempt) {
    check_interrupt();
    const Stopwatch stopwatch;
    const auto repeat = [&](std::size_t thread) {
      double done = 0;
      while (stopwatch.seconds() < 0.05) done += work(thread);
      return done;
    };
    std::vector<std::future<double>> others;
    for (std::size_t thread = 1; thread < threads; ++thread) {
      others.push_back(std::async(std::launch::async, repeat, thread));
    }
    double done = repeat(0);
    for (std::future<double>& other : others) done += other.get();
    best = std::max(best, done / stopwatch.seconds());
  }
  return best;
}

/// Memory moves in whole cache lines, so one word of each is enough, whatever the instruction set.
/// A core fetches more lines at once from several distant streams than from one.
double read_lines(std::span<const std::uint64_t> words, std::size_t streams) {
  constexpr std::size_t line = 8;
  constexpr std::size_t ahead = 16 * line;
  // An odd number of lines apart, the streams do not compete for the same cache sets.
  const std::size_t part = (((words.size() - ahead) / streams / line - 1) | 1U) * line;
  std::uint64_t sum = 0;
  for (std::size_t offset = 0; offset < part; offset += line) {
    for (std::size_t stream = 0; stream < streams; ++stream) {
      __builtin_prefetch(&words[(stream * part) + offset + ahead]);
      sum += words[(stream * part) + offset];
    }
  }
  asm volatile("" : : "r"(sum));
  return static_cast<double>(streams * part * sizeof sum);
}

double read_rate(std::size_t threads, std::uint64_t weights_bytes) {
  constexpr std::size_t huge_page = gpt2::MiB(2);
  // Beyond this no cache helps, and more would only take longer.
  const std::size_t wanted = std::min(weights_bytes, gpt2::MiB(512));
  const std::size_t share = std::max<std::size_t>(wanted / threads / huge_page, 1) * huge_page;
  constexpr auto alignment = std::align_val_t{huge_page};
  const std::unique_ptr<void, void (*)(void*)> memory(operator new(share* threads, alignment),
                                                      [](void* block) {
                                                        operator delete(block, alignment);
                                                      });
#ifdef MADV_HUGEPAGE
  madvise(memory.get(), share * threads, MADV_HUGEPAGE);
#endif
  const std::size_t share_words = share / sizeof(std::uint64_t);
  const std::span words(static_cast<std::uint64_t*>(memory.get()), share_words * threads);
  std::iota(words.begin(), words.end(), 0);

  double best = 0;
  for (const std::size_t streams : {1U, 2U, 4U, 8U}) {
    best = std::max(best, best_rate(threads, 3, [&](std::size_t thread) {
                      return read_lines(words.subspan(thread * share_words, share_words), streams);
                    }));
  }
  return best;
}

}  // namespace

std::optional<Limits> measure_limits(const gpt2::Plan& plan) {
  const Probes* probes = find_probes(plan.device);
  if (probes == nullptr) return {};
  const auto threads = static_cast<std::size_t>(plan.threads);
  const auto multiply_rate = [&](double (*probe)()) {
    return best_rate(threads, 5, [probe](std::size_t /*thread*/) { return probe(); });
  };
  return Limits{.read_bytes_per_second = read_rate(threads, plan.weights_bytes),
                .f32_operations_per_second = multiply_rate(probes->multiply_f32),
                .int8_operations_per_second = multiply_rate(probes->multiply_int8)};
}

}  // namespace cli
