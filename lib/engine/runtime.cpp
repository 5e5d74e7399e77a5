#include "engine/runtime.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gpt2::engine {
namespace {

using model::Want;

/// How long a step without a near deadline may take to notice another thread's `cancel`.
constexpr auto cancel_latency = std::chrono::milliseconds(10);

/// It has no tokens if there is nothing to compute.
Text text_of(const Part& part, const Language& language) {
  if (const Scoring* scoring = part.job->scoring()) return scoring->window_text(part.number);
  const Generation& generation = *part.job->generation();
  const Request& request = generation.request;
  if (request.max_tokens == 0) return {};
  return {.tokens = request.tokens,
          .growth = request.max_tokens - 1,
          .keep = request.keep,
          .top = generation.top(language)};
}

}  // namespace

Runtime::Runtime(Loaded loaded)
    : plan_(std::move(loaded.plan)),
      language_(std::move(loaded.language)),
      kernels_(loaded.kernels),
      log_(std::move(loaded.log)),
      arena_(std::move(loaded.arena)),
      backend_(std::move(loaded.backend)),
      scheduler_(loaded.workspace.scheduler),
      generator_(loaded.workspace.generator),
      scorer_(loaded.workspace.scorer),
      outbox_(loaded.workspace.outbox),
      parts_(loaded.workspace.parts) {
  scorer_.learn(language_);
}

RequestId Runtime::submit(Request request) {
  if (request.prompt.ends_with(' ') && !request.heal) {
    log_(LogLevel::warning,
         "the prompt ends in a space. GPT-2's words begin with theirs, so it continues badly after "
         "one; leave it out, or turn on heal");
  }
  const StandardFloats mode;
  return jobs_.add(std::make_unique<Job>(std::move(request), language_));
}

RequestId Runtime::submit(ScoreRequest request) {
  const std::string_view fault = fault_at_joint(request.context, request.text);
  if (!fault.empty()) log_(LogLevel::warning, "{}", fault);
  const StandardFloats mode;
  return jobs_.add(std::make_unique<Job>(std::move(request), language_));
}

void Runtime::drop(RequestId id) noexcept {
  Job* job = jobs_.find(id);
  if (job == nullptr) return;
  withdraw(*job);
  jobs_.free_last_ended();
}

std::span<const Event> Runtime::step(Deadline deadline, Until until) noexcept {
  outbox_.clear();
  jobs_.free_ended();
  StandardFloats mode;

  // Each turn is short and makes at most one event. The first is taken however little the time.
  for (bool on_time = true; on_time && !idle() && outbox_.has_room();
       on_time = Clock::now() < deadline) {
    if (end_one_cancelled()) continue;
    if (!computing_ && delivered_ < std::ssize(batch_)) {
      if (deliver(delivered_, mode)) ++delivered_;
    } else if (until == Until::event && !outbox_.events().empty()) {
      break;
    } else if (computing_) {
      compute(std::min(deadline, Clock::now() + cancel_latency));
    } else if (!jobs_.waiting().empty() && scheduler_.has_room()) {
      admit();
    } else {
      batch_ = scheduler_.plan();
      delivered_ = 0;
      computing_ = true;
      backend_->begin(batch_);
    }
  }
  return outbox_.events();
}

void Runtime::compute(Deadline deadline) {
  // A cancelled prompt must not hold up the next, unless that one can use its pages.
  if (!jobs_.waiting().empty()) {
    Job* next = jobs_.waiting().front();
    if (scheduler_.is_wasted(text_of({.job = next, .number = next->started}, language_))) {
      scheduler_.abandon();
      backend_->abandon();
    }
  }
  computing_ = !backend_->advance(deadline);
  if (computing_) return;
  if (backend_->failure() != nullptr) scheduler_.abandon();
  scheduler_.complete();
}

bool Runtime::end_one_cancelled() {
  cancels_pending_ = jobs_.has_new_cancels() || cancels_pending_;
  if (!cancels_pending_) return false;

  for (Slot slot = 0; slot < std::ssize(parts_); ++slot) {
    if (parts_[slot].job == nullptr || !jobs_.is_cancelled(*parts_[slot].job)) continue;
    end(slot, event_of(parts_[slot], Finish::cancelled));
    return true;
  }
  for (Job* job : jobs_.waiting()) {
    if (!jobs_.is_cancelled(*job)) continue;
    end(*job, event_of({.job = job, .number = jobs_.start_part(*job)}, Finish::cancelled));
    return true;
  }
  cancels_pending_ = false;
  return false;
}

void Runtime::admit() {
  Job& job = *jobs_.waiting().front();
  Part part{.job = &job, .number = jobs_.start_part(job)};
  const Text text = text_of(part, language_);
  if (text.tokens.empty()) return end(job, event_of(part, Finish::length));
  if (const Generation* generation = job.generation()) {
    part.draft = Draft(*generation, part.number, *language_.codec);
  }
  parts_[scheduler_.add(text)] = part;
}

bool Runtime::deliver(int row, StandardFloats& mode) {
  const Slot slot = scheduler_.owner(row);
  Part& part = parts_[slot];
  const Error* failure = backend_->failure();
  if (part.job == nullptr || (batch_[row].want == Want::nothing && failure == nullptr)) return true;
  part.reused = scheduler_.reused(slot);

  Event event = event_of(part, {});
  const Generation* generation = part.job->generation();
  if (failure != nullptr) {
    event.error = failure;
  } else if (!part.draft.choice && !is_finite(row)) {
    event.error = &errors_.overflow;
  } else if (generation != nullptr) {
    const Generator::Turn turn{*generation,
                               part.draft,
                               scheduler_.tokens_in_view(slot),
                               backend_->normaliser(row),
                               language_,
                               errors_,
                               mode};
    if (!generator_.advance(turn, backend_->logits(row), event, outbox_)) return false;
  } else {
    record_score(row, event, mode);
  }

  if (event.error != nullptr) event.finish = Finish::error;
  if (event.finish) {
    end(slot, event);
  } else if (event.token) {
    scheduler_.append(slot, *event.token);
    outbox_.add(event);
  }
  return true;
}

bool Runtime::is_finite(int row) {
  if (batch_[row].want == Want::score) return std::isfinite(backend_->score(row).logprob);
  if (const auto normaliser = backend_->normaliser(row)) return std::isfinite(*normaliser);
  const std::span<const float> logits = backend_->logits(row);
  return std::isfinite(kernels_.largest_magnitude(logits.data(), int(logits.size())));
}

void Runtime::record_score(int row, Event& event, StandardFloats& mode) {
  const Slot slot = scheduler_.owner(row);
  Scoring& scoring = *parts_[slot].job->scoring();
  const std::size_t position = scoring.window_start(parts_[slot].number) + batch_[row].position;
  if (batch_[row].want == Want::score) {
    Scorer::record(scoring, position, backend_->score(row));
  } else {
    scorer_.record(scoring, position, backend_->logits(row));
  }
  try {
    if (scoring.on_logits)
      mode.as_host([&] { scoring.on_logits(position, backend_->logits(row)); });
  } catch (...) {
    event.error = &errors_.callback_threw;
  }
  if (batch_[row].position + 1 == std::ssize(scheduler_.tokens_in_view(slot))) {
    event.finish = Finish::length;
  }
}

Event Runtime::event_of(const Part& part, std::optional<Finish> finish) const {
  Event event{.request = part.job->id, .finish = finish};
  event.reused_tokens = part.reused;
  if (const Generation* generation = part.job->generation()) {
    const Request& request = generation->request;
    event.sample = part.number;
    event.seed = generation->seed;
    event.healed_tokens = generation->healing.tokens;
    event.prompt_tokens = request.tokens.size();
    event.truncated_tokens =
        Window{language_.context, request.keep}.dropped(std::ssize(request.tokens));
  } else {
    event.prompt_tokens = part.job->scoring()->scores.tokens.size();
    event.truncated_tokens = part.job->scoring()->window_start(0);
  }
  return event;
}

void Runtime::end(Slot slot, const Event& event) {
  scheduler_.remove(slot);
  end(*std::exchange(parts_[slot].job, nullptr), event);
}

/// Ends one part. Each sample has a last event, but a scored text has one for all its windows.
void Runtime::end(Job& job, Event event) {
  bool job_ends = ++job.ended == job.parts;
  if (Scoring* scoring = job.scoring()) {
    if (event.finish != Finish::length) {
      job_ends = true;
    } else if (job_ends) {
      scoring->add_up();
      event.scores = &scoring->scores;
    } else {
      return;
    }
  }
  outbox_.add(event);
  if (job_ends) withdraw(job);
}

void Runtime::withdraw(Job& job) {
  for (Slot slot = 0; slot < std::ssize(parts_); ++slot) {
    if (parts_[slot].job != &job) continue;
    parts_[slot].job = nullptr;
    scheduler_.remove(slot);
  }
  jobs_.end(job);
}

}  // namespace gpt2::engine
