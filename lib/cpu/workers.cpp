#include "cpu/workers.hpp"

#include <algorithm>
#include <numeric>
#include <system_error>
#include <utility>

#include "base/failure.hpp"
#include "base/float_mode.hpp"
#include "base/processor.hpp"

namespace gpt2::cpu {
namespace {

using namespace std::chrono_literals;

/// Longer than a tile takes. Its thread has then been put aside, and may be waiting for our core.
/// To yield sooner could hand a whole time slice, and so the deadline, to another thread.
constexpr auto spin_time = 150us;
/// Long enough to bridge the sampler's work between two tokens. Waking takes about 50 µs.
constexpr auto awake_time = 400us;
/// After a deadline, the next step comes at once or a frame later.
constexpr auto grace_time = 50us;

}  // namespace

/// What one thread does between tiles.
class Workers::Waiter {
 public:
  Clock::duration waited(Deadline now) const { return now - since_; }
  void restart(Deadline now) { since_ = now; }

  void expect(const Streams& memory) {
    if (memory.start != upcoming_.start) fetched_ = 0;
    upcoming_ = memory;
  }

  void wait_briefly(Deadline now) {
    // Generation is bound by memory, and a tenth of its time is waits: these put that time to use.
    if (fetched_ < upcoming_.bytes) {
      const std::size_t end = std::min(fetched_ + 256, upcoming_.bytes);
      for (; fetched_ < end; fetched_ += 64) {
        for (int i = 0; i < upcoming_.count; ++i) {
          prefetch_for_later(upcoming_.start + i * upcoming_.stride + fetched_);
        }
      }
    } else if (waited(now) > spin_time) {
      std::this_thread::yield();
    } else {
      spin_once();
    }
  }

 private:
  Deadline since_ = Clock::now();
  Streams upcoming_;
  std::size_t fetched_ = 0;
};

Workers::Workers(int threads) : shares_(std::min(threads, max_shares)) {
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
  Waiter waiter;
  for (Deadline now = Clock::now(); done_.load() != end_;) {
    if (sleepers_.load() > 0 && has_ready_tile()) wake();
    const std::optional<int> ran = run_tile(0, waiter);
    const Deadline before = std::exchange(now, Clock::now());
    work_->spent(ran, now - before);
    if (now >= deadline) return done_.load() == end_;
    if (ran) {
      waiter.restart(now);
    } else {
      waiter.wait_briefly(now);
    }
  }
  return true;
}

std::optional<int> Workers::run_tile(int thread, Waiter& waiter) noexcept {
  std::uint64_t claim = claimed_.load();
  do {
    if (claim >= opened_.load()) return {};
  } while (!claimed_.compare_exchange_weak(claim, claim + 1));

  const int phase = phase_;
  const std::uint64_t phase_end = opened_.load();
  const bool has_next = phase + 1 < std::ssize(tiles_per_phase_);
  work_->run_tile(phase, pick_tile(thread, tiles_per_phase_[phase]), thread);
  waiter.expect(work_->upcoming(phase, thread));
  if (++done_ == phase_end && has_next) open_phase(phase + 1);
  return phase;
}

int Workers::first_tile(int thread, int threads, int tiles) noexcept {
  const int shares = std::min(threads, max_shares);
  return divide_up(thread % shares * tiles, shares);
}

/// A claim is the right to one tile, so some share has one left.
int Workers::pick_tile(int thread, int tiles) noexcept {
  for (int share = thread % shares_;; share = (share + 1) % shares_) {
    const int tile = first_tile(share, shares_, tiles) + picked_[share]++;
    if (tile < (share + 1 < shares_ ? first_tile(share + 1, shares_, tiles) : tiles)) return tile;
  }
}

void Workers::open_phase(int phase) noexcept {
  phase_ = phase;
  for (int share = 0; share < shares_; ++share) picked_[share].store(0, std::memory_order_relaxed);
  opened_ += tiles_per_phase_[phase];
}

void Workers::serve(int thread) noexcept {
  const StandardFloats mode;
  Waiter waiter;
  for (Deadline now = Clock::now(); !stopping_.load();) {
    const Deadline deadline = deadline_.load();
    const bool ran = now < deadline && run_tile(thread, waiter).has_value();
    const bool bored = !ran && (waiter.waited(now) > awake_time || now - grace_time > deadline);
    if (bored) {
      sleep();
    } else if (!ran) {
      waiter.wait_briefly(now);
    }
    now = Clock::now();
    if (ran || bored) waiter.restart(now);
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
