// Owns the jobs from `submit` to their last event. Only `add` allocates.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "engine/job.hpp"
#include "gpt2/engine.hpp"

namespace gpt2::engine {

class JobQueue {
 public:
  /// What it holds when it is full, beside the requests' own text and tokens.
  static constexpr std::uint64_t memory_bytes = Engine::max_requests * (sizeof(Job) + 64);

  JobQueue();

  bool empty() const { return count_ == 0; }
  /// Fails as `busy` when it is full.
  RequestId add(std::unique_ptr<Job> job);
  Job* find(RequestId id) const;

  /// Jobs that have parts still to start, oldest first.
  std::span<Job* const> waiting() const { return waiting_; }
  /// Returns the number of the job's next part.
  int start_part(Job& job);
  /// Takes the job out. Events may point into it, so it lives until `free_ended`.
  void end(Job& job);
  void free_ended() { ended_.clear(); }
  void free_last_ended() { ended_.pop_back(); }

  /// From any thread.
  void cancel(RequestId id) noexcept;
  bool is_cancelled(const Job& job) const { return marks_[place_of(job.id)].load() != job.id; }
  /// Whether `cancel` was called since this was last asked.
  bool has_new_cancels() { return new_cancels_.exchange(false); }

 private:
  static std::size_t place_of(RequestId id) { return id % Engine::max_requests; }

  std::array<std::unique_ptr<Job>, Engine::max_requests> jobs_;
  /// A job's id while it is wanted, else 0. So a late `cancel` cannot hit the place's next job.
  std::array<std::atomic<RequestId>, Engine::max_requests> marks_ = {};
  std::atomic<bool> new_cancels_ = false;
  RequestId last_id_ = 0;
  int count_ = 0;
  std::vector<Job*> waiting_;
  std::vector<std::unique_ptr<Job>> ended_;
};

}  // namespace gpt2::engine
