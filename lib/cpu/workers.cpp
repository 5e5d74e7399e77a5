#include "cpu/workers.hpp"

#include <numeric>
#include <system_error>

#include "base/failure.hpp"
#include "base/float_mode.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace gpt2::cpu {
namespace {

using namespace std::chrono_literals;

/// Most waits for a phase are shorter. After this, the tile's thread may be waiting for our core.
constexpr auto spin_time = 10us;
/// Long enough to bridge the sampler's work between two tokens. Waking takes about 50 µs.
constexpr auto awake_time = 300us;

void wait_briefly(Clock::duration waited) {
  if (waited > spin_time) return std::this_thread::yield();
#ifdef __x86_64__
  _mm_pause();
#endif
}

}  // namespace

Workers::Workers(int threads) {
  try {
    threads_.reserve(threads - 1);
    for (int thread = 1; thread < threads; ++thread) {
      threads_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    fail(ErrorCode::out_of_memory, "the system refused to start {} threads ({}); ask for fewer",
         threads, error.what());
  } catch (...) {
    stop();
    throw;
  }
}

void Workers::begin(Work& work, std::span<const int> tiles_per_phase) noexcept {
  work_ = &work;
  tiles_per_phase_ = tiles_per_phase;
  end_ = std::accumulate(tiles_per_phase.begin(), tiles_per_phase.end(), end_);
  open_phase(0);
}

bool Workers::run(Deadline deadline) noexcept {
  deadline_ = deadline;
  for (Deadline last_tile = Clock::now(); done_.load() != end_;) {
    if (sleepers_.load() > 0 && has_ready_tile()) wake();
    const bool ran = run_tile(0);
    const Deadline now = Clock::now();
    if (now >= deadline) return done_.load() == end_;
    if (ran) {
      last_tile = now;
    } else {
      wait_briefly(now - last_tile);
    }
  }
  return true;
}

bool Workers::run_tile(int thread) noexcept {
  std::uint64_t tile = claimed_.load();
  do {
    if (tile >= opened_.load()) return false;
  } while (!claimed_.compare_exchange_weak(tile, tile + 1));

  const std::size_t phase = phase_;
  const std::uint64_t phase_end = phase_start_ + tiles_per_phase_[phase];
  const bool has_next = phase + 1 < tiles_per_phase_.size();
  work_->run_tile(static_cast<int>(phase), static_cast<int>(tile - phase_start_), thread);
  if (++done_ == phase_end && has_next) open_phase(phase + 1);
  return true;
}

void Workers::open_phase(std::size_t phase) noexcept {
  phase_ = phase;
  phase_start_ = opened_.load();
  opened_ = phase_start_ + tiles_per_phase_[phase];
}

void Workers::serve(int thread) noexcept {
  const StandardFloats mode;
  Deadline last_tile = Clock::now();
  for (Deadline now = last_tile; !stopping_.load(); now = Clock::now()) {
    if (now < deadline_.load() && run_tile(thread)) {
      last_tile = Clock::now();
    } else if (now - last_tile < awake_time) {
      wait_briefly(now - last_tile);
    } else {
      sleep();
      last_tile = Clock::now();
    }
  }
}

void Workers::sleep() noexcept {
  std::unique_lock lock(mutex_);
  if (stopping_.load()) return;
  ++sleepers_;
  wakeup_.wait(lock);
}

void Workers::wake() noexcept {
  // The holder may have been put aside by the system. The caller tries again before its next tile.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  sleepers_ = 0;
  wakeup_.notify_all();
}

void Workers::stop() noexcept {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wakeup_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

}  // namespace gpt2::cpu
