#include "engine/runtime.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/random.hpp"

namespace gpt2::engine {
namespace {

using model::Want;

/// How long a step without a near deadline may take to notice another thread's `cancel`.
constexpr auto cancel_latency = std::chrono::milliseconds(10);

constexpr float never = -std::numeric_limits<float>::infinity();

/// None if there is nothing to compute.
std::optional<Text> text_of(const Job& job) {
  if (const auto* generation = std::get_if<Generation>(&job.work)) {
    const Request& request = generation->request;
    if (request.max_tokens == 0) return {};
    return Text{.tokens = request.tokens, .growth = request.max_tokens - 1, .keep = request.keep};
  }
  const Scoring& scoring = *std::get_if<Scoring>(&job.work);
  const Want want = scoring.on_logits ? Want::logits : Want::score;
  const int rows = int(scoring.scores.tokens.size()) - (want == Want::score ? 1 : 0);
  if (rows <= 0) return {};
  return Text{.tokens = scoring.scores.tokens, .want = want, .wanted_rows = rows};
}

}  // namespace

Runtime::Runtime(Loaded loaded, Log log)
    : plan_(std::move(loaded.plan)),
      language_(std::move(loaded.language)),
      kernels_(loaded.kernels),
      log_(std::move(log)),
      overflow_{ErrorCode::bad_model,
                "the model's activations overflowed; its training may have diverged, so use an "
                "earlier checkpoint"},
      no_token_left_{ErrorCode::invalid_input, "the request's settings allow no next token"},
      callback_threw_{ErrorCode::internal, "a request's callback threw an exception"},
      arena_(std::move(loaded.arena)),
      backend_(std::move(loaded.backend)),
      scheduler_(loaded.workspace.scheduler),
      sampler_(loaded.workspace.sampler),
      outbox_(loaded.workspace.outbox),
      samples_(loaded.workspace.samples) {}

RequestId Runtime::submit(Request request) {
  if (request.prompt.ends_with(' ')) {
    log_(LogLevel::warning,
         "the prompt ends in a space. GPT-2's words begin with theirs, so it continues badly after "
         "one");
  }
  const StandardFloats mode;
  return jobs_.add(make_job(std::move(request), language_));
}

RequestId Runtime::submit(ScoreRequest request) {
  return jobs_.add(make_job(std::move(request), language_));
}

void Runtime::drop(RequestId id) noexcept {
  Job* job = jobs_.find(id);
  if (job == nullptr) return;
  for (Slot slot = 0; slot < std::ssize(samples_); ++slot) {
    if (samples_[slot].job != job) continue;
    samples_[slot].job = nullptr;
    scheduler_.remove(slot);
  }
  jobs_.end(*job);
  jobs_.free_ended();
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
      deliver(delivered_++, mode);
    } else if (until == Until::event && !outbox_.events().empty()) {
      break;
    } else if (computing_) {
      computing_ = !backend_->advance(std::min(deadline, Clock::now() + cancel_latency));
      if (!computing_) scheduler_.complete();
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

bool Runtime::end_one_cancelled() {
  cancels_pending_ = jobs_.has_new_cancels() || cancels_pending_;
  if (!cancels_pending_) return false;

  for (Slot slot = 0; slot < std::ssize(samples_); ++slot) {
    if (samples_[slot].job == nullptr || !jobs_.is_cancelled(*samples_[slot].job)) continue;
    end(slot, event_of(samples_[slot]), Finish::cancelled);
    return true;
  }
  for (Job* job : jobs_.waiting()) {
    if (!jobs_.is_cancelled(*job)) continue;
    Sample sample{.job = job, .number = jobs_.start_sample(*job)};
    end(sample, event_of(sample), Finish::cancelled);
    return true;
  }
  cancels_pending_ = false;
  return false;
}

void Runtime::admit() {
  Job& job = *jobs_.waiting().front();
  Sample sample{.job = &job, .number = jobs_.start_sample(job)};
  if (const auto* generation = std::get_if<Generation>(&job.work)) {
    sample.spacing = generation->spacing;
  }
  if (const std::optional<Text> text = text_of(job)) {
    samples_[scheduler_.add(*text)] = sample;
  } else {
    end(sample, event_of(sample), Finish::length);
  }
}

void Runtime::deliver(int row, StandardFloats& mode) {
  const Slot slot = scheduler_.owner(row);
  Sample& sample = samples_[slot];
  if (batch_[row].want == Want::nothing || sample.job == nullptr) return;
  sample.reused = scheduler_.reused(slot);

  if (batch_[row].want == Want::logits) {
    const std::span<const float> logits = backend_->logits(row);
    if (std::isnan(kernels_.largest_magnitude(logits.data(), int(logits.size())))) {
      return end_in_error(slot, overflow_);
    }
  }
  if (const auto* generation = std::get_if<Generation>(&sample.job->work)) {
    deliver_token(slot, generation->request, backend_->logits(row));
  } else {
    deliver_score(slot, *std::get_if<Scoring>(&sample.job->work), row, mode);
  }
}

void Runtime::deliver_token(Slot slot, const Request& request, std::span<float> logits) {
  Sample& sample = samples_[slot];
  const std::optional<Token> token = choose(sample, request, logits);
  if (!token) return end_in_error(slot, no_token_left_);

  Event event = event_of(sample);
  const bool eos = token == language_.last_token && !request.ignore_eos;
  const bool last = eos || ++sample.generated == request.max_tokens;
  if (!eos) event.token = token;
  const std::string_view bytes = eos ? "" : language_.codec->next_bytes(*token, sample.spacing);
  const auto [text, stopped] = sample.text.push(bytes, request.stop, last, outbox_.free_text());
  event.text = text;

  if (stopped) return end(slot, event, Finish::stop);
  if (last) return end(slot, event, eos ? Finish::eos : Finish::length);
  scheduler_.append(slot, *token);
  outbox_.add(event);
}

std::optional<Token> Runtime::choose(const Sample& sample, const Request& request,
                                     std::span<float> logits) {
  // A vocabulary may be padded with rows that stand for no text.
  logits = logits.first(language_.codec->size());
  const std::uint64_t length = request.tokens.size() + sample.generated;
  for (std::uint64_t attempt = 0;; ++attempt) {
    const double fraction =
        random_fraction({request.seed.value_or(0), std::uint64_t(sample.number), length, attempt});
    const std::optional<Token> token = sampler_.distribution(logits, request).draw(fraction);
    if (!token || !language_.codec->bytes(*token).empty()) return token;
    logits[*token] = never;
  }
}

void Runtime::deliver_score(Slot slot, Scoring& scoring, int row, StandardFloats& mode) {
  Scores& scores = scoring.scores;
  const std::size_t position = batch_[row].position;
  const std::size_t next = position + 1;
  model::TargetScore score;
  if (scoring.on_logits) {
    const std::span<const float> logits = backend_->logits(row);
    try {
      mode.as_host([&] { scoring.on_logits(position, logits); });
    } catch (...) {
      return end_in_error(slot, callback_threw_);
    }
    if (next < scores.tokens.size()) {
      const auto [logprob, rank] =
          kernels_.score(logits.data(), int(logits.size()), scores.tokens[next]);
      score = {logprob, rank};
    }
  } else {
    score = backend_->score(row);
  }
  if (!std::isfinite(score.logprob)) return end_in_error(slot, overflow_);

  if (next < scores.tokens.size()) {
    scores.logprobs[next] = score.logprob;
    scores.ranks[next] = score.rank;
  }
  if (next == scheduler_.tokens_in_view(slot).size()) {
    end(slot, event_of(samples_[slot]), Finish::length);
  }
}

Event Runtime::event_of(const Sample& sample) const {
  Event event{.request = sample.job->id, .sample = sample.number};
  event.reused_tokens = sample.reused;
  if (const auto* generation = std::get_if<Generation>(&sample.job->work)) {
    const Request& request = generation->request;
    event.seed = request.seed.value_or(0);
    event.prompt_tokens = request.tokens.size();
    event.truncated_tokens =
        Window{language_.context, request.keep}.dropped(std::ssize(request.tokens));
  } else {
    event.prompt_tokens = std::get_if<Scoring>(&sample.job->work)->scores.tokens.size();
  }
  return event;
}

void Runtime::end(Sample& sample, Event event, Finish finish) {
  Job& job = *std::exchange(sample.job, nullptr);
  event.finish = finish;
  if (auto* scoring = std::get_if<Scoring>(&job.work);
      scoring != nullptr && finish == Finish::length) {
    add_up(scoring->scores);
    event.scores = &scoring->scores;
  }
  outbox_.add(event);
  if (++job.ended == job.samples) jobs_.end(job);
}

void Runtime::end(Slot slot, const Event& event, Finish finish) {
  scheduler_.remove(slot);
  end(samples_[slot], event, finish);
}

void Runtime::end_in_error(Slot slot, const Error& error) {
  Event event = event_of(samples_[slot]);
  event.error = &error;
  end(slot, event, Finish::error);
}

}  // namespace gpt2::engine
