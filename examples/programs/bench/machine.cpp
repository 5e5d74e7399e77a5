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

/// Repeats `work` on every thread for a moment, and returns the total of what it reports a second.
double rate_of(std::size_t threads, const std::function<double(std::size_t)>& work) {
  check_interrupt();
  const Stopwatch stopwatch;
  const auto repeat = [&](std::size_t thread) {
    double done = 0;
    while (stopwatch.seconds() < 0.02) done += work(thread);
    return done;
  };
  std::vector<std::future<double>> others;
  for (std::size_t thread = 1; thread < threads; ++thread) {
    others.push_back(std::async(std::launch::async, repeat, thread));
  }
  double done = repeat(0);
  for (std::future<double>& other : others) done += other.get();
  return done / stopwatch.seconds();
}

/// Memory moves in whole cache lines, so one word of each is enough, whatever the instruction set.
/// A core fetches more lines at once from several distant streams than from one.
double read_lines(std::span<const std::uint64_t> words, std::size_t streams) {
  constexpr std::size_t line = 8;
  const std::size_t ahead = 128 / streams * line;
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

/// Each thread reads its share in slices, so that all stop at nearly the same time.
class ReadProbe {
 public:
  ReadProbe(std::size_t threads, std::uint64_t weights_bytes)
      // Beyond 512 MiB no cache helps, and more would only take longer.
      : slices_(std::max<std::size_t>(
            std::min(weights_bytes, gpt2::MiB(512)) / threads / slice_bytes, 1)),
        next_(threads),
        words_(
            static_cast<std::uint64_t*>(operator new(threads* slices_* slice_bytes, alignment))) {
#ifdef MADV_HUGEPAGE
    madvise(words_.get(), threads * slices_ * slice_bytes, MADV_HUGEPAGE);
#endif
    std::iota(words_.get(), words_.get() + (threads * slices_ * slice_words), 0);
  }

  double read(std::size_t thread, std::size_t streams) {
    const std::size_t slice = (thread * slices_) + (next_[thread]++ % slices_);
    return read_lines({words_.get() + (slice * slice_words), slice_words}, streams);
  }

 private:
  static constexpr std::size_t slice_bytes = gpt2::MiB(2);  ///< One huge page.
  static constexpr std::size_t slice_words = slice_bytes / sizeof(std::uint64_t);
  static constexpr auto alignment = std::align_val_t{slice_bytes};
  struct Release {
    void operator()(std::uint64_t* words) const { operator delete(words, alignment); }
  };

  std::size_t slices_;
  std::vector<std::size_t> next_;
  std::unique_ptr<std::uint64_t, Release> words_;
};

}  // namespace

std::optional<Limits> measure_limits(const gpt2::Plan& plan) {
  const Probes* probes = find_probes(plan.device);
  if (probes == nullptr) return {};
  const auto threads = static_cast<std::size_t>(plan.threads);
  ReadProbe memory(threads, plan.weights_bytes);
  Limits limits;
  const auto raise = [&](double& best, const std::function<double(std::size_t)>& work) {
    best = std::max(best, rate_of(threads, work));
  };
  // A shared machine's rates swing from moment to moment. So the probes are short, and take turns.
  for (int round = 0; round < 12; ++round) {
    for (const std::size_t streams : {1U, 2U, 4U}) {
      raise(limits.read_bytes_per_second,
            [&](std::size_t thread) { return memory.read(thread, streams); });
    }
    raise(limits.f32_operations_per_second,
          [&](std::size_t /*thread*/) { return probes->multiply_f32(); });
    raise(limits.int8_operations_per_second,
          [&](std::size_t /*thread*/) { return probes->multiply_int8(); });
  }
  return limits;
}

}  // namespace cli
