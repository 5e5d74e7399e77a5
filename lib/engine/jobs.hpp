// Requests from `submit` to their last event, and their queue. Only `submit` allocates.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <variant>
#include <vector>

#include "engine/scheduler.hpp"
#include "engine/scored_text.hpp"
#include "gpt2/engine.hpp"
#include "sampling/sample.hpp"

namespace gpt2::engine {

/// What the samples of one request share.
struct Samples {
  /// Fails as `invalid_input`, saying what is wrong and what is allowed.
  Samples(Request request, const sampling::Encoder& encoder, int context);
  Samples(const Samples&) = delete;
  Samples& operator=(const Samples&) = delete;

  /// For a sample that has generated so many tokens.
  Prompt prompt(int generated) const;

  sampling::Generation generation;
  std::vector<Token> in_view;  ///< Of the prompt, and of the tokens that `resumed` has.
  std::size_t truncated_tokens = 0;
  /// The sample as it was saved. Null if it must run from its start, with its first events muted.
  std::unique_ptr<sampling::Sample> resumed;
  /// Distinct samples depend on the earlier ones, so those run too, muted, up to their first word.
  int first_to_run = 0;
  std::array<std::optional<std::uint64_t>, sampling::max_distinct_samples> first_words = {};

  /// One sample scores the choices, and the others wait for it.
  enum class Choices { unscored, being_scored, scored };
  Choices choices = Choices::unscored;
  std::vector<float> choice_logprobs;
};

/// A request's sequences run side by side. They are its samples, or the windows of a text to score.
struct Job {
  Job(Request request, const sampling::Encoder& encoder, const Plan& plan);
  Job(ScoreRequest request, const sampling::Encoder& encoder, const Plan& plan);

  Samples* samples() { return std::get_if<Samples>(&work); }
  ScoredText* scored_text() { return std::get_if<ScoredText>(&work); }
  bool can_start_another();

  int priority;
  std::variant<Samples, ScoredText> work;
  int sequences = 0;
  std::uint64_t memory_bytes = sizeof(Job);

  RequestId id = 0;
  int started = 0;
  int ended = 0;
  std::uint64_t last_batch = 0;  ///< The number of the last batch whose rows point into this job.
};

class JobQueue {
 public:
  /// What it holds beside the jobs and itself.
  static constexpr std::uint64_t list_bytes = 3 * sizeof(void*) * Engine::max_requests;

  explicit JobQueue(std::uint64_t limit_bytes);

  bool empty() const { return count_ == 0; }
  /// Fails as `busy` when it is full.
  RequestId add(std::unique_ptr<Job> job);
  Job* find(RequestId id) const;

  /// Jobs that have sequences still to start: by priority, and then by arrival.
  std::span<Job* const> waiting() const { return waiting_; }
  /// Returns the number of the job's next sequence.
  int start_sequence(Job& job);
  /// Takes the job out. Events and rows may point into it, so it lives until `free_ended`.
  void end(Job& job);
  /// Keeps those that the running batch needs, if there is one.
  void free_ended(std::optional<std::uint64_t> running_batch);

  /// From any thread.
  void cancel(RequestId id) noexcept;
  bool is_cancelled(const Job& job) const { return marks_[place_of(job.id)].load() != job.id; }
  /// Whether `cancel` was called since this was last asked.
  bool has_new_cancels() { return new_cancels_.exchange(false); }

 private:
  static std::size_t place_of(RequestId id) { return id % Engine::max_requests; }

  std::array<std::unique_ptr<Job>, Engine::max_requests> jobs_;
  /// A job's id while it is wanted, else 0. So a late `cancel` cannot hit the next job in its
  /// place.
  std::array<std::atomic<RequestId>, Engine::max_requests> marks_ = {};
  std::atomic<bool> new_cancels_ = false;
  RequestId last_id_ = 0;
  int count_ = 0;
  std::uint64_t held_bytes_ = 0;
  std::uint64_t limit_bytes_;
  std::vector<Job*> waiting_;
  std::vector<std::unique_ptr<Job>> ended_;
};

}  // namespace gpt2::engine
