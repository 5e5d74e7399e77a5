// The runtime's part for samples: from their rows to their tokens and events.
#include <algorithm>
#include <utility>

#include "engine/runtime.hpp"

namespace gpt2::engine {
namespace {

using model::Want;
using sampling::Sample;
using sampling::Sampler;

const Request& request_of(const Task& task) { return task.sample->generation().request; }

/// Whether the next token is already known: from a choice, a constraint or a rehearsal.
bool is_dictated(const Task& task) {
  return task.rehearsal.state == Rehearsal::State::performing || task.sample->forced();
}

std::optional<Token> dictated_token(const Task& task) {
  const bool performing = task.rehearsal.state == Rehearsal::State::performing;
  return performing ? task.rehearsal.drawn[task.sample->generated()] : task.sample->forced();
}

bool takes_drafts(const Task& task) {
  if (!task.sample || task.choice_on_trial || task.needs_all_logits || task.sample->is_healing())
    return false;
  const Request& request = request_of(task);
  const int top_k = sampling::top_k_of(request);
  // A constraint's mask is known only one token ahead, so drafts also guess that it stays the same.
  return (!request.constraint || task.mask_is_steady) && !is_dictated(task) && !task.is_silent() &&
         top_k > 0 && top_k <= sampling::Distribution::max_listed;
}

sampling::Drafter::Place place_of(const Sample& sample) {
  return {sample.generation(), sample.number(), sample.generated()};
}

/// Sets a distinct sample to write its first word from the start.
void begin_rehearsal(Task& task) {
  task.rehearsal = {.state = Rehearsal::State::writing};
  task.rivals.twins = (1U << task.number) - 1;
}

/// Follows a distinct sample, which has just taken `token`, to the end of its first word.
void follow_first_word(Task& task, std::optional<Token> token, bool had_word) {
  const Sample& sample = *task.sample;
  Rehearsal& rehearsal = task.rehearsal;
  const bool word_is_whole =
      sample.first_word().ended() || sample.finish() || sample.generated() >= Rehearsal::max_tokens;
  if (rehearsal.state == Rehearsal::State::writing) {
    rehearsal.drawn[rehearsal.count++] = token;
    if (!had_word) rehearsal.word_start = token.value_or(0);
    if (word_is_whole) rehearsal.state = Rehearsal::State::waiting;
  } else if (rehearsal.state == Rehearsal::State::performing) {
    if (sample.generated() == rehearsal.count) rehearsal.state = Rehearsal::State::done;
  } else if (auto& word = task.job->samples()->first_words[task.number]; word_is_whole && !word) {
    word = sample.first_word().hash();
  }
}

}  // namespace

std::span<std::uint32_t> Runtime::mask_of(SequenceId id) const {
  const std::size_t words = buffers_.masks.size() / (tasks_.size() + 1);
  return buffers_.masks.subspan(id * words, words);
}

/// For a new sample, or one that was paused.
void Runtime::start_sample(SequenceId id) {
  Task& task = tasks_[id];
  Samples& samples = *task.job->samples();
  const Request& request = samples.generation.request;
  if (samples.resumed) {
    task.sample = std::move(*std::exchange(samples.resumed, nullptr));
  } else if (!task.sample) {
    task.sample.emplace(samples.generation, task.number);
    const bool has_rivals = task.number > 0 || task.number < request.first_sample;
    if (request.distinct && request.choices.empty() && has_rivals && !task.sample->finish())
      begin_rehearsal(task);
  }

  if (task.rehearsal.state == Rehearsal::State::waiting) scheduler_.suspend(id);

  if (!request.choices.empty() && samples.choices != Samples::Choices::scored) {
    samples.choices = Samples::Choices::being_scored;
    task.choice_on_trial = -1;
  } else if (!request.choices.empty() && !task.sample->choice()) {
    task.sample->choose(
        sampler_.draw_choice(samples.generation, task.number, samples.choice_logprobs));
  }
  try {
    task.sample->look_ahead(mask_of(id));
  } catch (...) {
    fail_task(id, errors_.constraint_failed);
  }
}

/// Does what needs no logits, if there is any such thing to do.
bool Runtime::advance_without_row(SequenceId id) {
  Task& task = tasks_[id];
  if (task.rehearsal.state == Rehearsal::State::waiting) return settle_first_word(id);
  if (task.sample->finish()) {
    end(id, event_of(task, task.sample->finish()));
  } else if (is_dictated(task) && !request_of(task).logprobs) {
    // The rows of a run of such tokens pile up, and are computed in one pass.
    add_token(id, dictated_token(task), event_of(task));
  } else {
    return false;
  }
  return true;
}

/// A draft is worth its row if it is likely enough to save its sequence a pass.
void Runtime::propose_drafts() {
  drafts_pay_ = false;
  int spare_rows = plan_.draft ? scheduler_.spare_rows() : 0;
  const auto sequences = float(scheduler_.in_order().size());
  const float least_chance = sequences * row_cost_ / (1 + (sequences - 1) * row_cost_);
  for (const SequenceId id : scheduler_.in_order()) {
    if (spare_rows <= 0) return;
    if (!takes_drafts(tasks_[id])) continue;
    const auto room =
        scheduler_.room_for_drafts(id, std::min(spare_rows, sampling::Drafter::max_drafts));
    const int length = static_cast<int>(scheduler_.tokens_in_view(id).size());
    const int drafts =
        buffers_.drafter.draft(place_of(*tasks_[id].sample), room, length, least_chance);
    drafts_pay_ = drafts_pay_ || drafts > 0;
    // Drafts would waste the batch that the back end has begun, so they wait for the next.
    if (backend_->is_ahead()) continue;
    scheduler_.propose(id, drafts);
    spare_rows -= drafts;
  }
}

/// The scheduler asks for all logits. A sample's row usually needs much less.
void Runtime::describe(int row) {
  const SequenceId id = scheduler_.owner(row);
  const Task& task = tasks_[id];
  if (const ScoredText* text = task.job->scored_text()) {
    text->describe(task.number, batch_[row]);
    if (batch_[row].hidden != nullptr) task.job->last_batch = batch_number_;
    return;
  }
  if (batch_[row].want != Want::logits || !task.sample || task.choice_on_trial) return;
  const std::span<const Token> seen = scheduler_.text_of(row);
  const auto drafts = static_cast<int>(seen.size() - scheduler_.tokens_in_view(id).size());
  sampling::describe_row(*task.sample, drafts, seen, mask_of(id), batch_[row]);
  if (task.needs_all_logits) batch_[row].want = Want::logits;
  if (drafts_pay_ || !scheduler_.can_grow_in_place(id)) batch_[row].draw.reset();
  task.job->last_batch = batch_number_;
}

/// False if the row needs another turn.
bool Runtime::deliver_to_sample(int row) {
  const SequenceId id = scheduler_.owner(row);
  Task& task = tasks_[id];
  if (task.choice_on_trial) {
    score_choices(row);
    return true;
  }
  if (!scheduler_.is_last(row)) return true;
  if (!drawing_ && !begin_draw(row)) return true;

  const bool dictated = is_dictated(task);
  const Sampler::Outcome outcome = dictated ? Sampler::Outcome::settled : sampler_.draw();
  if (outcome == Sampler::Outcome::again) return false;
  task.needs_all_logits = outcome == Sampler::Outcome::needs_all_logits;
  if (task.needs_all_logits) {
    scheduler_.repeat_last_row(id);
    return true;
  }

  const std::optional<Token> token = dictated ? dictated_token(task) : sampler_.token();
  // With no token left, a text may still end if it is complete, or if other samples took them all.
  if (!token && !dictated && !task.sample->is_complete() && task.rivals.twins.none() &&
      task.rivals.taken_count == 0) {
    fail_task(id, errors_.no_token_left);
    return true;
  }
  if (token && !dictated)
    buffers_.drafter.learn(place_of(*task.sample), scheduler_.text_of(row), sampler_.distribution(),
                           *token);
  task.rivals = sampler_.rivals();
  add_token(id, token, event_of(task));
  return true;
}

/// False if that ended the sample.
bool Runtime::begin_draw(int row) {
  const SequenceId id = scheduler_.owner(row);
  const Task& task = tasks_[id];
  const Error* error = &errors_.overflow;
  if (batch_[row].want == Want::candidates) {
    const model::Candidates candidates = backend_->candidates(row);
    sampler_.begin(*task.sample, task.rivals, batch_[row], candidates);
    if (!candidates.overflowed) return true;
  } else if (is_finite(row)) {
    try {
      sampler_.begin(*task.sample, task.rivals, batch_[row], backend_->logits(row),
                     is_dictated(task) ? nullptr : mode_);
      return true;
    } catch (...) {
      error = &errors_.callback_threw;
    }
  }
  fail_task(id, *error);
  return false;
}

/// False if the request's constraint refuses the token, or fails.
bool Runtime::take_token(SequenceId id, std::optional<Token> token, Event& event) {
  Task& task = tasks_[id];
  const bool has_mask = request_of(task).constraint != nullptr;
  const std::span<std::uint32_t> before = buffers_.masks.last(mask_of(id).size());
  if (has_mask) std::ranges::copy(mask_of(id), before.begin());
  try {
    if (!task.sample->take(token, event, outbox_.free_text(), mask_of(id))) return false;
  } catch (...) {
    return false;
  }
  task.mask_is_steady =
      has_mask && !task.sample->forced() && std::ranges::equal(mask_of(id), before);
  if (has_mask && !task.mask_is_steady) scheduler_.propose(id, 0);
  return true;
}

void Runtime::add_token(SequenceId id, std::optional<Token> token, Event event) {
  Task& task = tasks_[id];
  const Sample& sample = *task.sample;
  const Request& request = request_of(task);
  const bool had_word = sample.first_word().started();
  const bool silent = task.is_silent();
  if (token && sample.forced() && !sample.allows(*token))
    return fail_task(id, errors_.no_token_left);
  if (!take_token(id, token, event)) return fail_task(id, errors_.constraint_failed);
  if (request.distinct && !sample.choice()) follow_first_word(task, token, had_word);
  if (silent) {
    // A sample that waits for an earlier one must not hold the pages which that one needs.
    return task.rehearsal.state == Rehearsal::State::waiting ? scheduler_.suspend(id)
                                                             : scheduler_.append(id, *token);
  }
  if (event.token && request.logprobs)
    sampler_.report_logprobs(*event.token, event, outbox_.free_logprobs());

  // A resumed sample that had to run from its start does not repeat the events that it once gave.
  const int given_before = task.number == request.first_sample ? int(request.resume.size()) : 0;
  const bool repeats = sample.generated() - int(event.token.has_value()) < given_before;
  if (repeats) {
    const bool ends_early = event.finish && sample.generated() < given_before;
    if (ends_early || event.token != request.resume[sample.generated() - 1])
      return fail_task(id, errors_.not_resumable);
    event = event_of(task, event.finish);
  }
  if (event.finish) {
    event.choice = sample.choice();
    if (event.choice) event.choice_logprobs = task.job->samples()->choice_logprobs;
    return end(id, event);
  }
  scheduler_.append(id, *token);
  if (!repeats) outbox_.add(event);
}

/// False while an earlier sample's first word is still unknown.
bool Runtime::settle_first_word(SequenceId id) {
  Task& task = tasks_[id];
  Samples& samples = *task.job->samples();
  const auto earlier = std::span(samples.first_words).first(task.number);
  if (std::ranges::count(earlier, std::optional<std::uint64_t>()) > 0) return false;

  sampling::Rivals& rivals = task.rivals;
  const std::uint64_t word = task.sample->first_word().hash();
  const bool is_taken = word != 0 && std::ranges::count(earlier, std::optional(word)) > 0;
  if (is_taken && rivals.taken_count < std::ssize(rivals.taken)) {
    rivals.taken[rivals.taken_count++] = task.rehearsal.word_start;
    begin_rehearsal(task);
  } else {
    if (is_taken) task.rehearsal = {.count = 1};  // It gives up, and its text is empty.
    task.rehearsal.state = Rehearsal::State::performing;
    rivals = {};
    samples.first_words[task.number] = word;
    if (task.number < samples.generation.request.first_sample) {
      end(id, {});
      return true;
    }
  }
  task.sample.emplace(samples.generation, task.number);
  scheduler_.restart(id, samples.prompt(0));
  return true;
}

/// The prompt's last row scores the first token of every choice. The rest of each choice then takes
/// its turn behind the prompt, so that the prompt is computed once.
void Runtime::score_choices(int row) {
  const SequenceId id = scheduler_.owner(row);
  Task& task = tasks_[id];
  Samples& samples = *task.job->samples();
  const auto& choices = samples.generation.choices;
  if (!is_finite(row)) return fail_task(id, errors_.overflow);

  int& choice = *task.choice_on_trial;
  if (choice < 0) {
    const std::span<const float> logits = backend_->logits(row);
    const double log_sum_exp =
        model_->kernels.score(logits.data(), int(logits.size()), 0).log_sum_exp;
    for (std::size_t i = 0; i < choices.size(); ++i) {
      samples.choice_logprobs[i] = static_cast<float>(logits[choices[i].front()] - log_sum_exp);
    }
  } else {
    task.trial_logprob += backend_->score(row).logprob;
    if (!scheduler_.is_last(row)) return;
    samples.choice_logprobs[choice] = static_cast<float>(task.trial_logprob);
  }

  while (++choice < std::ssize(choices)) {
    if (choices[choice].size() == 1) continue;
    task.trial_logprob = samples.choice_logprobs[choice];
    return scheduler_.try_continuation(id, int(samples.in_view.size()), choices[choice]);
  }
  task.choice_on_trial.reset();
  samples.choices = Samples::Choices::scored;
  scheduler_.restart(id, samples.prompt(0));
  start_sample(id);
}

}  // namespace gpt2::engine
