// The events of one step, and what they point to.
#pragma once

#include <span>

#include "base/arena.hpp"
#include "gpt2/request.hpp"
#include "sampling/distribution.hpp"
#include "sampling/sample.hpp"

namespace gpt2::engine {

/// `step` may not allocate, so the errors that it can give are written beforehand.
struct StepErrors {
  Error overflow = {ErrorCode::bad_model,
                    "the model's activations overflowed; its training may have diverged, so use "
                    "an earlier checkpoint"};
  Error no_token_left = {
      ErrorCode::invalid_input,
      "the request's controls allow no next token; loosen its bans, biases, constraint or "
      "no_repeat_ngram"};
  Error callback_threw = {ErrorCode::internal,
                          "the request's on_logits threw an exception, or in C returned 0"};
  Error constraint_failed = {
      ErrorCode::internal,
      "the request's constraint threw an exception, or refused a token that it had allowed"};
  Error not_resumable = {ErrorCode::invalid_input,
                         "this request does not give the tokens of `resume`; submit it unchanged, "
                         "with the tokens of its events"};
};

class Outbox {
 public:
  static constexpr std::size_t max_events = 256;
  static constexpr std::size_t max_event_text = sampling::Sample::max_text_bytes;

  explicit Outbox(Arena& arena)
      : events_(arena.make<Event>(max_events, Use::other)),
        text_(arena.make<char>(8 * max_event_text, Use::other)),
        logprobs_(arena.make<TokenLogprob>(16 * max_event_logprobs, Use::other)) {}

  /// For one more event of any size.
  bool has_room() const {
    return count_ < max_events && free_text().size() > max_event_text &&
           free_logprobs().size() >= max_event_logprobs;
  }

  /// Where the next event's parts are to be written.
  std::span<char> free_text() const { return text_.subspan(text_size_); }
  std::span<TokenLogprob> free_logprobs() const { return logprobs_.subspan(logprob_count_); }

  void add(const Event& event) {
    events_[count_++] = event;
    text_size_ += event.text.size();
    text_[text_size_++] = '\0';
    logprob_count_ += event.top_logprobs.size();
  }

  std::span<const Event> events() const { return events_.first(count_); }
  void clear() { count_ = text_size_ = logprob_count_ = 0; }

 private:
  static constexpr std::size_t max_event_logprobs = sampling::Distribution::max_listed;

  std::span<Event> events_;
  std::span<char> text_;
  std::span<TokenLogprob> logprobs_;
  std::size_t count_ = 0;
  std::size_t text_size_ = 0;
  std::size_t logprob_count_ = 0;
};

}  // namespace gpt2::engine
