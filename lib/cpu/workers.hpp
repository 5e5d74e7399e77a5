// Threads that share a list of tiles.
//
// Tiles come in phases, and a phase opens when the one before is done. A thread claims a tile only
// when it can start at once, and whichever thread ends a phase opens the next. So no thread waits
// for another by name, and one that the system has put aside holds up at most the tile it is on.
//
// Each thread starts on a share of its own in a phase, and then helps with the others'. So it knows
// what it will read next, and fetches that while it waits.
#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "base/units.hpp"

namespace gpt2::cpu {

/// Equal runs of memory, `stride` apart, that are read side by side.
struct Streams {
  const std::byte* start = nullptr;
  int count = 0;
  std::size_t stride = 0;
  std::size_t bytes = 0;  ///< Of each.
};

class Work {
 public:
  /// `thread` counts from 0, the caller, and picks scratch memory.
  virtual void run_tile(int phase, int tile, int thread) noexcept = 0;

  /// Memory that this thread is likely to read in a later phase. Asked while its tile is claimed.
  virtual Streams upcoming(int /*phase*/, int /*thread*/) const noexcept { return {}; }

  /// Tells the caller's thread how long it spent on a tile of a phase, or waiting for one.
  virtual void spent(std::optional<int> /*phase*/, Clock::duration /*time*/) noexcept {}

 protected:
  ~Work() = default;
};

class Workers {
 public:
  /// `threads` includes the caller.
  explicit Workers(int threads);
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  /// Waits for the tiles that are running, and no others.
  ~Workers() { stop(); }

  /// The work before must have finished. Each phase has at least one tile.
  void begin(Work& work, std::span<const int> tiles_per_phase) noexcept;

  /// Joins in until the work is finished, which gives true, or until the deadline. A call that
  /// finds a tile ready runs at least one. Workers may still be ending theirs when it returns.
  bool run(Deadline deadline) noexcept;

  /// Where a thread starts in a phase of so many tiles.
  static int first_tile(int thread, int threads, int tiles) noexcept;

 private:
  class Waiter;
  static constexpr int max_shares = 8;

  /// Runs one tile, if one is ready, and returns its phase.
  std::optional<int> run_tile(int thread, Waiter& waiter) noexcept;
  int pick_tile(int thread, int tiles) noexcept;
  bool has_ready_tile() const noexcept { return claimed_.load() < opened_.load(); }
  void open_phase(int phase) noexcept;
  void serve(int thread) noexcept;
  void sleep() noexcept;
  void wake() noexcept;
  void stop() noexcept;

  // Tiles are numbered on from one work to the next, so a late thread cannot claim a stale one.
  alignas(64) std::atomic<std::uint64_t> claimed_ = 0;
  std::atomic<std::uint64_t> opened_ = 0;
  std::atomic<std::uint64_t> done_ = 0;
  std::array<std::atomic<int>, max_shares> picked_ = {};  ///< Of each share of the open phase.

  // Written only while no tile is claimed and unfinished, and read only by a thread that holds one.
  Work* work_ = nullptr;
  std::span<const int> tiles_per_phase_;
  int phase_ = 0;

  const int shares_;
  std::uint64_t end_ = 0;  ///< The caller's alone.

  alignas(64) std::atomic<Deadline> deadline_ = Deadline::min();
  std::atomic<int> sleepers_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable wakeup_;
  std::vector<std::thread> threads_;
};

}  // namespace gpt2::cpu
