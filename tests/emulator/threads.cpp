#include "emulator/threads.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "emulator/fiber.hpp"
#include "emulator/poison.hpp"
#include "emulator/symbols.hpp"
#include "emulator/violation.hpp"

namespace gpt2::emulator {
namespace {

/// Where a thread waits.
struct Stop {
  enum Kind { end, block_barrier, warp_barrier, shuffle } kind = end;
  int line = 0;

  bool operator==(const Stop&) const = default;
};

std::ostream& operator<<(std::ostream& out, Stop stop) {
  if (stop.kind == Stop::end) return out << "the kernel's end";
  constexpr std::array names{"", "__syncthreads", "__syncwarp", "a shuffle"};
  return out << names[stop.kind] << " on line " << stop.line;
}

[[noreturn, gnu::noinline]] void diverged(const char* group, Stop one, Stop other) {
  violation("a ", group, " diverged: some threads reached ", one, ", and others ", other);
}

struct Thread {
  Fiber fiber;
  uint3 index{};
  int lane = 0;
  Thread* next_lane = nullptr;  ///< In a ring.
};

/// Poisons the __shared__ variables between blocks.
class SharedMemory {
 public:
  SharedMemory() : all_(find_shared_variables()) {
    for (const auto variable : all_) poison(variable);
  }

  /// Looking through those of all kernels is slow, so only some blocks do.
  void after_block(bool look) {
    if (look) {
      in_use_.clear();
      std::remove_copy_if(all_.begin(), all_.end(), std::back_inserter(in_use_), is_poison);
    }
    for (const auto variable : in_use_) poison(variable);
  }

 private:
  std::vector<std::span<std::byte>> all_;
  std::vector<std::span<std::byte>> in_use_;
};

class Multiprocessor {
 public:
  void run_grid(Kernel kernel, const void* arguments, dim3 blocks, dim3 threads) {
    kernel_ = kernel;
    arguments_ = arguments;
    place.grid_size = blocks;
    place.block_size = threads;
    prepare_threads(threads);

    std::vector<unsigned> order(std::size_t{blocks.x} * blocks.y * blocks.z);
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random_);
    for (const unsigned block : order) {
      place.block = index_in(blocks, block);
      fences = fences_at_barrier_ = 0;
      while (run_to_barrier() != Stop{}) fences_at_barrier_ = fences;
      shared_.after_block(block == order.front() || block == order.back());
    }
  }

  /// Passes straight to the warp's next lane, and to the host only when the warp can go no further.
  [[gnu::always_inline]] void wait(Stop stop) {
    Thread& self = *running_;
    if (&self == first_lane_) {
      warp_stop_ = stop;
    } else if (stop != warp_stop_) {
      diverged("warp", warp_stop_, stop);
    }
    if (self.next_lane == first_lane_) {
      round_ ^= 1;
      if (stop.kind <= Stop::block_barrier) return self.fiber.resume(host_);
    }
    self.fiber.resume(enter(*self.next_lane));
  }

  [[gnu::always_inline]] std::uint64_t exchange(std::uint64_t value, int from_lane, int line) {
    // Two rounds, since a lane offers its next value before later lanes have read this one.
    auto& offers = offers_[round_];
    offers[place.lane] = value;
    wait({Stop::shuffle, line});
    return offers[from_lane];
  }

  void require_whole_warp(unsigned mask) const {
    if (mask != ~0U || warp_lanes_ != warp_size) partial_warp();
  }

  void require_fenced() const {
    if (fences_at_barrier_ < thread_count_)
      violation("a block reported before all its threads had fenced");
  }

  int fences = 0;  ///< In the running block.

 private:
  [[noreturn, gnu::noinline]] static void partial_warp() {
    violation("a shuffle or __syncwarp needs a whole warp and the full mask");
  }

  static uint3 index_in(dim3 size, unsigned number) {
    return {number % size.x, number / size.x % size.y, number / size.x / size.y};
  }

  static unsigned seed() {
    const char* text = std::getenv("GPT2_EMULATOR_SEED");
    return text != nullptr ? std::stoul(text) : 1;
  }

  static void run_threads();

  void prepare_threads(dim3 size) {
    thread_count_ = static_cast<int>(size.x * size.y * size.z);
    for (; fiber_count_ < thread_count_; ++fiber_count_) {
      threads_[fiber_count_].fiber = Fiber(run_threads);
    }
    warps_.clear();
    for (int first = 0; first < thread_count_; first += warp_size) {
      warps_.push_back(first);
      const int warp_threads = std::min(warp_size, thread_count_ - first);
      const int step = random_() % 2 == 0 ? 1 : warp_threads - 1;
      for (int lane = 0; lane < warp_threads; ++lane) {
        Thread& thread = threads_[first + lane];
        thread.index = index_in(size, first + lane);
        thread.lane = lane;
        thread.next_lane = &threads_[first + (lane + step) % warp_threads];
      }
    }
  }

  Stop run_to_barrier() {
    std::shuffle(warps_.begin(), warps_.end(), random_);
    Stop block_stop;
    for (const int first : warps_) {
      warp_lanes_ = std::min(warp_size, thread_count_ - first);
      first_lane_ = &threads_[first + random_() % warp_lanes_];
      host_.resume(enter(*first_lane_));
      if (first == warps_.front()) block_stop = warp_stop_;
      if (warp_stop_ != block_stop) diverged("block", block_stop, warp_stop_);
    }
    return block_stop;
  }

  Fiber& enter(Thread& thread) {
    running_ = &thread;
    place.thread = thread.index;
    place.lane = thread.lane;
    return thread.fiber;
  }

  Kernel kernel_{};
  const void* arguments_ = nullptr;
  std::mt19937 random_{seed()};
  SharedMemory shared_;

  Fiber host_;
  std::array<Thread, max_block_threads> threads_;
  int fiber_count_ = 0;
  int thread_count_ = 0;
  int fences_at_barrier_ = 0;
  std::vector<int> warps_;  ///< Each by its first thread.

  // Of the one warp that is running.
  Thread* running_ = nullptr;
  Thread* first_lane_ = nullptr;
  int warp_lanes_ = 0;
  Stop warp_stop_;
  std::array<std::array<std::uint64_t, warp_size>, 2> offers_{};
  int round_ = 0;
};

Multiprocessor* multiprocessor = nullptr;  // Never destroyed, as its fibers never end.
thread_local const void* running_function = nullptr;

const char* const removed_barrier = std::getenv("GPT2_EMULATOR_WITHOUT");

[[gnu::noinline]] bool is_removed(std::string_view file, int line) {
  const std::string_view removed = removed_barrier;
  const std::size_t colon = removed.find(':');
  return colon != std::string_view::npos && std::atoi(&removed[colon + 1]) == line &&
         file.ends_with(removed.substr(0, colon));
}

void Multiprocessor::run_threads() {
  for (Multiprocessor& self = *multiprocessor;;) {
    self.kernel_.call(self.kernel_.function, self.arguments_);
    self.wait({});
  }
}

}  // namespace

void run_grid(Kernel kernel, const void* arguments, dim3 blocks, dim3 threads) {
  if (multiprocessor == nullptr) multiprocessor = new Multiprocessor;
  running_function = kernel.function;
  multiprocessor->run_grid(kernel, arguments, blocks, threads);
  running_function = nullptr;
}

const void* running_kernel() { return running_function; }

void sync_block(const char* file, int line) {
  if (removed_barrier != nullptr && is_removed(file, line)) return;
  multiprocessor->wait({Stop::block_barrier, line});
}

void fence() { ++multiprocessor->fences; }
void require_fenced() { multiprocessor->require_fenced(); }

void sync_warp(unsigned mask, const char* file, int line) {
  if (removed_barrier != nullptr && is_removed(file, line)) return;
  multiprocessor->require_whole_warp(mask);
  multiprocessor->wait({Stop::warp_barrier, line});
}

std::uint64_t exchange(unsigned mask, std::uint64_t value, int from_lane, int line) {
  multiprocessor->require_whole_warp(mask);
  return multiprocessor->exchange(value, from_lane, line);
}

}  // namespace gpt2::emulator
