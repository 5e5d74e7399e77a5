// What the stand-ins for NVIDIA's libraries share. All of it is under one lock.
#pragma once

#include <cuda_runtime_api.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "emulator/machine.hpp"
#include "emulator/memory.hpp"
#include "support/heap.hpp"

namespace gpt2::emulator {

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Stream {
  std::deque<Work> pending;
  std::optional<Graph> capture;
  std::thread::id capturing_thread;
  std::size_t finished = 0;  ///< Items so far.
  bool is_timed = false;     ///< Between two timing events.
  float microseconds = 0;
};

struct Event {
  bool is_for_timing = false;
  Stream* stream = nullptr;  ///< Null until it is recorded.
  std::size_t items_before = 0;
  float microseconds = 0;
};

struct Cublas {
  cudaStream_t stream = nullptr;
  std::span<std::byte> workspace;
};

/// A card, and its primary context. The API's handles are addresses in these lists.
struct Device {
  bool is_defective(std::string_view part) const;
  /// Counts or times a kernel or product whose turn has come. False if it is not to be run.
  bool starts(std::string_view part, std::int64_t Usage::*count);

  Card card;
  int index = 0;
  Usage usage;
  std::string defective_part;
  std::string dead_part;
  std::string slow_part;
  bool counting_only = false;
  bool busy = false;
  cudaError_t fatal_error = cudaSuccess;
  std::list<Stream> streams;
  Stream* running = nullptr;
  std::list<Event> events;
  std::list<Graph> graphs;
  std::list<Graph> executable_graphs;
  std::list<Cublas> cublas_handles;
};

struct PlannedFailure {
  std::string name;
  cudaError_t error;
  int calls_left;
};

struct State {
  std::recursive_mutex mutex;
  std::condition_variable_any no_longer_busy;
  std::list<Device> devices;
  /// Kept so that a context of an earlier Machine is never mistaken for one of these.
  std::list<Device> retired_devices;
  std::list<Allocation> allocations;
  std::vector<PlannedFailure> failures;
  std::int64_t calls = 0;
  bool started = false;
};

/// Holds the lock, and hides the emulator's allocations from HeapWatch.
class Access {
 public:
  Access();

  State* operator->() const { return &state_; }
  /// Null if there is no such card.
  Device* find_device(int index) const;
  /// Gives up the lock meanwhile.
  void wait_while_busy(const Device& device);

 private:
  test::Unwatched unwatched_;
  State& state_;
  std::unique_lock<std::recursive_mutex> lock_;
};

/// The calling thread's current context.
inline thread_local Device* current_device = nullptr;
inline thread_local cudaError_t last_error = cudaSuccess;

}  // namespace gpt2::emulator
