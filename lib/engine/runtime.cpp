#include "engine/runtime.hpp"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace gpt2::engine {
namespace {

using model::Want;

/// How long a step without a near deadline may take to notice another thread's `cancel`.
constexpr auto cancel_latency = std::chrono::milliseconds(10);
/// The C library's and the engine's own small allocations: names, messages, the log.
constexpr std::uint64_t small_allocation_bytes = 256 << 10;

bool goes_before(const Task& a, const Task& b) {
  return std::tuple(b.job->priority, a.job->id, a.number) <
         std::tuple(a.job->priority, b.job->id, b.number);
}

}  // namespace

Runtime::Buffers::Buffers(const load::Model& model, const model::Capacity& capacity, Arena& arena)
    : scheduler(capacity, model.hardware->tuning(model.precision), arena),
      sampler(model.kernels, model.shape.vocabulary, capacity.context, arena),
      drafter(capacity.draft_entries, arena),
      scorer(model.kernels, model.shape.vocabulary, arena),
      outbox(arena),
      masks(arena.make<std::uint32_t>(
          (capacity.sequences + 1) *
              (sampling::mask_words(model.shape.vocabulary) + spare_mask_words),
          Use::other)) {}

model::Footprint Runtime::footprint(const load::Model& model, const model::Capacity& capacity) {
  Arena arena;
  const Buffers counted(model, capacity, arena);
  const std::uint64_t beside = sizeof(Runtime) + JobQueue::list_bytes +
                               capacity.sequences * sizeof(Task) + small_allocation_bytes;
  if (model.hardware->is_card()) return {.host = arena.taken() + beside};
  return model::Footprint::of(arena, beside);
}

Runtime::Runtime(std::shared_ptr<const load::Model> model, Plan plan,
                 const model::Capacity& capacity, std::unique_ptr<model::Backend> backend, Log log)
    : model_(std::move(model)),
      plan_(std::move(plan)),
      log_(std::move(log)),
      encoder_(*model_->language, model_->shape.vocabulary),
      row_cost_(model_->hardware->tuning(model_->precision).row_cost),
      jobs_(plan_.queue_bytes),
      arena_([&] {
        Arena counting;
        const Buffers counted(*model_, capacity, counting);
        return Arena(counting.taken());
      }()),
      buffers_(*model_, capacity, arena_),
      tasks_(capacity.sequences),
      backend_(std::move(backend)) {
  buffers_.scorer.learn(encoder_);
}

RequestId Runtime::add(std::unique_ptr<Job> job) {
  if (const Samples* samples = job->samples();
      samples != nullptr && samples->generation.request.constraint) {
    sampling::require(sampling::mask_words(encoder_.codec.size()) <= mask_of(0).size(),
                      "the tokenizer's size", encoder_.codec.size(),
                      "near the model's for a constraint");
  }
  // A step may not allocate, so the room to pause sequences of lower priority is made here.
  for (Task& task : tasks_) {
    if (task.job == nullptr || task.job->priority >= job->priority) continue;
    paused_.reserve(paused_.size() + tasks_.size());
    if (task.saved.capacity() > 0) continue;
    task.saved.reserve(plan_.context);
    job->memory_bytes += sizeof(Task) + plan_.context * sizeof(Token);
  }
  return jobs_.add(std::move(job));
}

void Runtime::drop(RequestId id) noexcept {
  if (is_stepping()) return cancel(id);
  Job* job = jobs_.find(id);
  if (job == nullptr) return;
  withdraw(*job);
  jobs_.free_ended(computing_ ? std::optional(batch_number_) : std::nullopt);
}

std::span<const Event> Runtime::step(Deadline deadline, Until until) noexcept {
  if (is_stepping()) return {};
  StandardFloats mode;
  mode_ = &mode;
  outbox_.clear();
  jobs_.free_ended(computing_ ? std::optional(batch_number_) : std::nullopt);

  // Each turn is short and makes at most one event. The first is taken however little the time.
  for (bool on_time = true; on_time && !idle() && outbox_.has_room();
       on_time = Clock::now() < deadline) {
    if (until == Until::first_event && !outbox_.events().empty()) break;
    if (end_one_cancelled()) continue;
    if (!computing_ && delivered_ < std::ssize(batch_)) {
      drawing_ = !deliver(delivered_);
      if (!drawing_) ++delivered_;
    } else if (until == Until::event && !outbox_.events().empty()) {
      break;
    } else if (computing_) {
      compute(std::min(deadline, Clock::now() + cancel_latency));
    } else {
      prepare_batch();
    }
  }
  mode_ = nullptr;
  return outbox_.events();
}

/// Does one piece of work that must come before the next batch. If there is none, begins the batch.
void Runtime::prepare_batch() {
  for (const SequenceId id : scheduler_.in_order()) {
    if (tasks_[id].sample && advance_without_row(id)) return;
  }
  if (admit_one()) return;

  propose_drafts();
  batch_ = scheduler_.plan();
  ++batch_number_;
  for (int row = 0; row < std::ssize(batch_); ++row) describe(row);
  delivered_ = 0;
  computing_ = true;
  backend_->begin(batch_);
}

void Runtime::compute(Deadline deadline) {
  // Neither a cancelled prompt nor work of lower priority may hold up the next request.
  if (Job* next = next_job(); next != nullptr && delivered_ == 0) {
    if (scheduler_.is_in_the_way_of(prompt_of({.job = next, .number = next->started}))) {
      scheduler_.abandon();
      backend_->abandon();
      delivered_ = static_cast<int>(batch_.size());
    }
  }
  computing_ = !backend_->advance(deadline);
  if (computing_) return;
  if (backend_->failure() != nullptr) scheduler_.abandon();
  scheduler_.complete();
}

/// False if the row needs another turn.
bool Runtime::deliver(int row) {
  const SequenceId id = scheduler_.owner(row);
  Task& task = tasks_[id];
  if (task.job == nullptr) return true;
  if (!task.reused) task.reused = scheduler_.reused(id);

  const Error* error = backend_->failure();
  if (error == nullptr && batch_[row].want == Want::nothing) return true;
  if (error == nullptr && task.sample) return deliver_to_sample(row);
  if (error == nullptr) error = record_score(row);
  if (error != nullptr) {
    fail_task(id, *error);
  } else if (scheduler_.is_last(row)) {
    end(id, event_of(task, Finish::length));
  }
  return true;
}

/// For a row that wants a score or logits.
bool Runtime::is_finite(int row) {
  if (batch_[row].want == Want::score) return std::isfinite(backend_->score(row).logprob);
  const std::span<const float> logits = backend_->logits(row);
  return std::isfinite(model_->kernels.largest_magnitude(logits.data(), int(logits.size())));
}

const Error* Runtime::record_score(int row) {
  Task& task = tasks_[scheduler_.owner(row)];
  ScoredText& text = *task.job->scored_text();
  const std::size_t position = text.window_start(task.number) + batch_[row].position;
  ++task.rows_scored;
  if (batch_[row].want == Want::hidden) {
    return text.has_finite_states(position) ? nullptr : &errors_.overflow;
  }
  if (!is_finite(row)) return &errors_.overflow;
  if (batch_[row].want == Want::score) {
    Scorer::record(text, position, backend_->score(row));
  } else {
    buffers_.scorer.record(text, position, backend_->logits(row));
  }
  try {
    if (text.on_logits) mode_->as_host([&] { text.on_logits(position, backend_->logits(row)); });
  } catch (...) {
    return &errors_.callback_threw;
  }
  return nullptr;
}

/// A job that waits for its choices' scores lets others of its own priority go first.
Job* Runtime::next_job() const {
  for (Job* job : jobs_.waiting()) {
    if (job->priority < jobs_.waiting().front()->priority) break;
    if (job->can_start_another()) return job;
  }
  return nullptr;
}

/// Starts the next sequence, or pauses one of lower priority to make room for it.
bool Runtime::admit_one() {
  Job* job = next_job();
  const bool unpauses =
      !paused_.empty() && (job == nullptr || paused_.front().job->priority >= job->priority);
  if (unpauses) job = paused_.front().job;
  if (job == nullptr) return false;

  if (!scheduler_.has_room()) {
    const SequenceId last = scheduler_.in_order().back();
    if (tasks_[last].job->priority >= job->priority) return false;
    pause(last);
  } else if (unpauses) {
    Task task = std::move(paused_.front());
    paused_.erase(paused_.begin());
    start(std::move(task));
  } else {
    start({.job = job, .number = jobs_.start_sequence(*job)});
  }
  return true;
}

void Runtime::start(Task task) {
  const Prompt prompt = prompt_of(task);
  if (prompt.tokens.empty()) {
    const Event event = event_of(task, Finish::length);
    return end(std::move(task), event);
  }
  const SequenceId id = scheduler_.add(prompt, {task.job->id, task.number});
  tasks_[id] = std::move(task);
  if (tasks_[id].job->samples() != nullptr) start_sample(id);
}

/// The prompt has no tokens if there is nothing to compute.
Prompt Runtime::prompt_of(const Task& task) {
  if (const ScoredText* text = task.job->scored_text()) {
    Prompt prompt = text->window_prompt(task.number);
    prompt.wanted_rows -= task.rows_scored;
    if (!prompt.targets.empty()) prompt.targets = prompt.targets.subspan(task.rows_scored);
    prompt.priority = task.job->priority;
    return prompt;
  }
  const Samples& samples = *task.job->samples();
  if (task.saved.empty()) return samples.prompt(samples.resumed ? samples.resumed->generated() : 0);
  Prompt prompt = samples.prompt(task.sample->generated());
  prompt.tokens = task.saved;
  return prompt;
}

/// Frees a place in the batch. The task's full pages stay in the prefix cache until they are
/// needed.
void Runtime::pause(SequenceId id) {
  Task& task = tasks_[id];
  std::span<const Token> tokens = scheduler_.tokens_in_view(id);
  if (task.choice_on_trial) tokens = task.job->samples()->in_view;
  task.saved.assign(tokens.begin(), tokens.end());
  scheduler_.remove(id);
  const auto place = std::ranges::upper_bound(paused_, task, goes_before);
  paused_.insert(place, std::exchange(task, {}));
}

bool Runtime::end_one_cancelled() {
  cancels_pending_ = jobs_.has_new_cancels() || cancels_pending_;
  if (!cancels_pending_) return false;
  const auto is_cancelled = [&](const Task& task) {
    return task.job != nullptr && jobs_.is_cancelled(*task.job);
  };

  Task task;
  if (const auto running = std::ranges::find_if(tasks_, is_cancelled); running != tasks_.end()) {
    task = std::exchange(*running, {});
    scheduler_.remove(static_cast<SequenceId>(running - tasks_.begin()));
  } else if (const auto paused = std::ranges::find_if(paused_, is_cancelled);
             paused != paused_.end()) {
    task = std::move(*paused);
    paused_.erase(paused);
  } else {
    const auto waiting =
        std::ranges::find_if(jobs_.waiting(), [&](Job* job) { return jobs_.is_cancelled(*job); });
    cancels_pending_ = waiting != jobs_.waiting().end();
    if (!cancels_pending_) return false;
    task.job = *waiting;
    task.number = jobs_.start_sequence(*task.job);
  }
  const Event event = event_of(task, Finish::cancelled);
  end(std::move(task), event);
  return true;
}

Event Runtime::event_of(const Task& task, std::optional<Finish> finish) {
  Event event{.request = task.job->id, .finish = finish};
  if (const Samples* samples = task.job->samples()) {
    event.sample = task.number;
    event.seed = samples->generation.seed;
    event.healed_tokens = samples->generation.healing.tokens;
    event.prompt_tokens = samples->generation.prompt_tokens;
    event.truncated_tokens = samples->truncated_tokens;
  } else {
    event.prompt_tokens = task.job->scored_text()->scores.tokens.size();
    event.truncated_tokens = task.job->scored_text()->window_start(0);
  }
  event.reused_tokens = std::min<std::size_t>(task.reused.value_or(0), event.prompt_tokens);
  return event;
}

void Runtime::fail_task(SequenceId id, const Error& error) {
  Task& task = tasks_[id];
  Event event = event_of(task, Finish::error);
  event.error = &error;
  // What the stop filter holds back is the sample's last text.
  if (task.sample && !task.is_silent())
    static_cast<void>(task.sample->take({}, event, outbox_.free_text(), {}));
  end(id, event);
}

void Runtime::end(SequenceId id, const Event& event) {
  scheduler_.remove(id);
  end(std::exchange(tasks_[id], {}), event);
}

/// Each sample has a last event, but a scored text has one for all its windows.
void Runtime::end(Task task, Event event) {
  Job& job = *task.job;
  bool job_ends = ++job.ended == job.sequences;
  if (Samples* samples = job.samples()) {
    const Request& request = samples->generation.request;
    if (request.distinct && !samples->first_words[task.number])
      samples->first_words[task.number] = 0;
    if (task.choice_on_trial) samples->choices = Samples::Choices::unscored;
    if (task.number >= request.first_sample) outbox_.add(event);
  } else if (event.finish != Finish::length) {
    job_ends = true;
    outbox_.add(event);
  } else if (job_ends) {
    job.scored_text()->add_up();
    event.scores = &job.scored_text()->scores;
    outbox_.add(event);
  }
  if (job_ends) withdraw(job);
}

void Runtime::withdraw(Job& job) {
  for (SequenceId id = 0; id < std::ssize(tasks_); ++id) {
    if (tasks_[id].job != &job) continue;
    tasks_[id] = {};
    scheduler_.remove(id);
  }
  std::erase_if(paused_, [&](const Task& task) { return task.job == &job; });
  jobs_.end(job);
}

}  // namespace gpt2::engine
