#include "engine/jobs.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/failure.hpp"

namespace gpt2::engine {

Samples::Samples(Request request, const sampling::Encoder& encoder, int context)
    : generation(std::move(request), encoder, context), choice_logprobs(generation.choices.size()) {
  Request& asked = generation.request;
  // A choice must fit behind the prompt, since a window that moved would change its score.
  const Window window{context - std::max(generation.longest_choice - 1, 0), asked.keep};
  truncated_tokens = window.dropped(std::ssize(asked.tokens));
  std::vector<Token> text = std::exchange(asked.tokens, {});

  const bool has_choices = !generation.choices.empty();
  if (!asked.resume.empty() && !has_choices) {
    resumed = std::make_unique<sampling::Sample>(generation, asked.first_sample);
    resumed->replay(asked.resume);
    // Until its first word is whole, a distinct sample's tokens depend on the earlier samples.
    if (asked.distinct && !resumed->first_word().ended() && !resumed->finish()) resumed.reset();
  }
  if (resumed) {
    text.insert(text.end(), asked.resume.begin(), asked.resume.end());
    std::vector<Token>().swap(asked.resume);
  }
  first_to_run = asked.distinct && !has_choices && !resumed ? 0 : asked.first_sample;

  if (const auto dropped = window.dropped(std::ssize(text)); dropped > 0) {
    text.erase(text.begin() + asked.keep, text.begin() + asked.keep + dropped);
  }
  in_view.assign(text.begin(), text.end());
}

Prompt Samples::prompt(int generated) const {
  const Request& request = generation.request;
  const int tokens = generation.choices.empty() ? request.max_tokens : generation.longest_choice;
  return {.tokens = in_view,
          .growth = std::max(tokens - generated - 1, 0),
          .keep = request.keep,
          .priority = request.priority};
}

Job::Job(Request request, const sampling::Encoder& encoder, const Plan& plan)
    : priority(request.priority),
      work(std::in_place_type<Samples>, std::move(request), encoder, plan.context) {
  const Samples& shared = *samples();
  sequences = shared.generation.request.first_sample - shared.first_to_run +
              shared.generation.request.samples;
  memory_bytes += shared.generation.memory_bytes() + shared.in_view.size() * sizeof(Token) +
                  shared.choice_logprobs.size() * sizeof(float) +
                  (shared.resumed ? sizeof(sampling::Sample) : 0);
}

Job::Job(ScoreRequest request, const sampling::Encoder& encoder, const Plan& plan)
    : priority(request.priority),
      work(std::in_place_type<ScoredText>, std::move(request), encoder, plan),
      sequences(scored_text()->windows()) {
  memory_bytes += scored_text()->memory_bytes();
}

bool Job::can_start_another() {
  return samples() == nullptr || samples()->choices != Samples::Choices::being_scored;
}

JobQueue::JobQueue(std::uint64_t limit_bytes) : limit_bytes_(limit_bytes) {
  waiting_.reserve(Engine::max_requests);
  // Those that the running batch needs, and those that end in one step.
  ended_.reserve(std::size_t{2} * Engine::max_requests);
}

RequestId JobQueue::add(std::unique_ptr<Job> job) {
  if (count_ == Engine::max_requests) {
    fail(ErrorCode::busy, "{} requests are waiting or running, which is the limit; step first",
         count_);
  }
  if (!empty() && held_bytes_ + job->memory_bytes > limit_bytes_) {
    fail(ErrorCode::busy,
         "with this request the queue would hold {}, and its limit is {}; step first, or raise "
         "`memory`",
         format_bytes(held_bytes_ + job->memory_bytes), format_bytes(limit_bytes_));
  }
  do {
    ++last_id_;
  } while (jobs_[place_of(last_id_)]);

  job->id = last_id_;
  held_bytes_ += job->memory_bytes;
  waiting_.insert(std::ranges::upper_bound(waiting_, job->priority, std::greater{}, &Job::priority),
                  job.get());
  jobs_[place_of(last_id_)] = std::move(job);
  marks_[place_of(last_id_)] = last_id_;
  ++count_;
  return last_id_;
}

Job* JobQueue::find(RequestId id) const {
  Job* job = jobs_[place_of(id)].get();
  return job != nullptr && job->id == id ? job : nullptr;
}

int JobQueue::start_sequence(Job& job) {
  if (job.started + 1 == job.sequences) std::erase(waiting_, &job);
  return job.started++ + (job.samples() != nullptr ? job.samples()->first_to_run : 0);
}

void JobQueue::end(Job& job) {
  if (job.started < job.sequences) std::erase(waiting_, &job);
  held_bytes_ -= job.memory_bytes;
  ended_.push_back(std::move(jobs_[place_of(job.id)]));
  --count_;
}

void JobQueue::free_ended(std::optional<std::uint64_t> running_batch) {
  std::erase_if(ended_, [&](const auto& job) { return job->last_batch != running_batch; });
}

void JobQueue::cancel(RequestId id) noexcept {
  if (marks_[place_of(id)].compare_exchange_strong(id, 0)) new_cancels_ = true;
}

}  // namespace gpt2::engine
