// The one loop: jobs become rows, rows become results, results become events.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/float_mode.hpp"
#include "base/log.hpp"
#include "engine/jobs.hpp"
#include "engine/outbox.hpp"
#include "engine/scheduler.hpp"
#include "engine/scorer.hpp"
#include "load/loader.hpp"
#include "sampling/drafter.hpp"
#include "sampling/sampler.hpp"

namespace gpt2::engine {

/// A distinct sample first writes its first word in silence. If an earlier sample has that word, it
/// tries another. Else it starts again and gives the same tokens aloud.
struct Rehearsal {
  static constexpr int max_tokens = 16;
  enum class State { done, writing, waiting, performing };

  State state = State::done;
  std::array<std::optional<Token>, max_tokens> drawn = {};
  int count = 0;
  Token word_start = 0;
};

/// What the engine knows of a sequence, beside what the scheduler does.
struct Task {
  Job* job = nullptr;
  int number = 0;  ///< Of the sample or the window.
  std::optional<int> reused = {};
  std::vector<Token> saved = {};  ///< Its tokens in view, while it is paused.

  int rows_scored = 0;  ///< Of a window.
  /// While it scores its request's choices: which one, or -1 for the first tokens of all.
  std::optional<int> choice_on_trial = {};
  double trial_logprob = 0;

  std::optional<sampling::Sample> sample = {};
  bool needs_all_logits = false;
  bool mask_is_steady = false;  ///< Its constraint allows the same tokens as it did a token ago.
  sampling::Rivals rivals = {};
  Rehearsal rehearsal = {};

  bool is_silent() const {
    return rehearsal.state == Rehearsal::State::writing ||
           rehearsal.state == Rehearsal::State::waiting;
  }
};

class Runtime {
 public:
  /// What an engine of this capacity holds beside its back end.
  static model::Footprint footprint(const load::Model& model, const model::Capacity& capacity);

  Runtime(std::shared_ptr<const load::Model> model, Plan plan, const model::Capacity& capacity,
          std::unique_ptr<model::Backend> backend, Log log);

  const load::Model& model() const { return *model_; }
  const Plan& plan() const { return plan_; }
  const Log& log() const { return log_; }
  std::span<const StageTime> profile() const { return backend_->profile(); }
  bool idle() const { return jobs_.empty(); }
  bool is_stepping() const { return mode_ != nullptr; }

  template <class AnyRequest>
  RequestId submit(AnyRequest request) {
    const StandardFloats mode;
    return add(std::make_unique<Job>(std::move(request), encoder_, plan_));
  }
  void cancel(RequestId id) noexcept { jobs_.cancel(id); }
  /// Ends a request at once, with no more events.
  void drop(RequestId id) noexcept;

  /// `event` gives all the events of a batch. A stream takes them one at a time, so that the engine
  /// is busy until the stream's last event has been read.
  enum class Until { deadline, event, first_event };
  std::span<const Event> step(Deadline deadline, Until until) noexcept;

  /// The last request, if it came from `stream` or `score`. Such a one runs alone.
  RequestId streamed = 0;

 private:
  /// A tokenizer may have a few more tokens than its model.
  static constexpr std::size_t spare_mask_words = 64;

  /// The one layout function for the engine's own arena.
  struct Buffers {
    Buffers(const load::Model& model, const model::Capacity& capacity, Arena& arena);

    Scheduler scheduler;
    sampling::Sampler sampler;
    sampling::Drafter drafter;
    Scorer scorer;
    Outbox outbox;
    std::span<std::uint32_t> masks;  ///< One for each sequence, and a spare one.
  };

  // runtime.cpp: the loop, and who runs.
  RequestId add(std::unique_ptr<Job> job);
  bool end_one_cancelled();
  Job* next_job() const;
  bool admit_one();
  void start(Task task);
  static Prompt prompt_of(const Task& task);
  void pause(SequenceId id);
  void prepare_batch();
  void compute(Deadline deadline);
  bool deliver(int row);
  const Error* record_score(int row);
  bool is_finite(int row);
  static Event event_of(const Task& task, std::optional<Finish> finish = {});
  void fail_task(SequenceId id, const Error& error);
  void end(SequenceId id, const Event& event);
  void end(Task task, Event event);
  void withdraw(Job& job);

  // generating.cpp: from a sample's rows to its tokens and events.
  void start_sample(SequenceId id);
  void propose_drafts();
  void describe(int row);
  bool deliver_to_sample(int row);
  bool begin_draw(int row);
  bool advance_without_row(SequenceId id);
  void add_token(SequenceId id, std::optional<Token> token, Event event);
  bool take_token(SequenceId id, std::optional<Token> token, Event& event);
  bool settle_first_word(SequenceId id);
  void score_choices(int row);
  std::span<std::uint32_t> mask_of(SequenceId id) const;

  std::shared_ptr<const load::Model> model_;
  Plan plan_;
  Log log_;
  sampling::Encoder encoder_;
  float row_cost_;
  const StepErrors errors_;
  JobQueue jobs_;
  bool cancels_pending_ = false;

  Arena arena_;
  Buffers buffers_;
  Scheduler& scheduler_ = buffers_.scheduler;
  sampling::Sampler& sampler_ = buffers_.sampler;
  Outbox& outbox_ = buffers_.outbox;
  std::vector<Task> tasks_;   ///< By sequence.
  std::vector<Task> paused_;  ///< In the order in which they go on.

  StandardFloats* mode_ = nullptr;  ///< During a step.
  std::span<model::Row> batch_;
  std::uint64_t batch_number_ = 0;
  bool drafts_pay_ = false;  ///< For this batch, whether or not it has them.
  bool computing_ = false;
  int delivered_ = 0;     ///< Rows of the batch that need nothing more.
  bool drawing_ = false;  ///< Whether the sampler has begun on the next row.

  std::unique_ptr<model::Backend> backend_;  ///< Last, so that its workers stop first.
};

}  // namespace gpt2::engine
