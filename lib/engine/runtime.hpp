// The one loop: jobs become rows, rows become results, results become events.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "base/float_mode.hpp"
#include "base/log.hpp"
#include "engine/job_queue.hpp"
#include "engine/workspace.hpp"
#include "gpt2/options.hpp"

namespace gpt2::engine {

/// A model in memory, ready to run.
struct Loaded {
  Plan plan;
  Language language;
  const kernels::Kernels& kernels;
  Log log;
  Arena arena;
  std::unique_ptr<model::Backend> backend;
  Workspace workspace;
};

class Runtime {
 public:
  explicit Runtime(Loaded loaded);

  const Plan& plan() const { return plan_; }
  const Language& language() const { return language_; }
  std::span<const StageTime> profile() const { return backend_->profile(); }
  bool idle() const { return jobs_.empty(); }

  RequestId submit(Request request);
  RequestId submit(ScoreRequest request);
  void cancel(RequestId id) noexcept { jobs_.cancel(id); }
  /// Ends a request at once, with no more events.
  void drop(RequestId id) noexcept;

  enum class Until { deadline, event };
  std::span<const Event> step(Deadline deadline, Until until) noexcept;

  /// The last request, if it came from `stream` or `score`. Such a one runs alone.
  RequestId streamed = 0;

 private:
  void compute(Deadline deadline);
  bool end_one_cancelled();
  void admit();
  /// False if the row needs another turn.
  bool deliver(int row, StandardFloats& mode);
  bool is_finite(int row);
  void record_score(int row, Event& event, StandardFloats& mode);

  Event event_of(const Part& part, std::optional<Finish> finish) const;
  void end(Slot slot, const Event& event);
  void end(Job& job, Event event);
  void withdraw(Job& job);

  Plan plan_;
  Language language_;
  const kernels::Kernels& kernels_;
  Log log_;
  JobQueue jobs_;
  bool cancels_pending_ = false;
  const StepErrors errors_;

  Arena arena_;
  std::unique_ptr<model::Backend> backend_;  ///< After the arena, so that its workers stop first.
  Scheduler scheduler_;
  Generator generator_;
  Scorer scorer_;
  Outbox outbox_;
  std::span<Part> parts_;

  std::span<const model::Row> batch_;
  bool computing_ = false;
  int delivered_ = 0;
};

}  // namespace gpt2::engine
