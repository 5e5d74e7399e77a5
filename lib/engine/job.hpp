// A request that has been checked and tokenized.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "gpt2/request.hpp"
#include "text/codec.hpp"

namespace gpt2::engine {

/// What requests are checked against.
struct Language {
  std::shared_ptr<const text::Codec> codec;
  int vocabulary = 0;
  int context = 0;
  std::optional<Token> first_token;  ///< Starts a text that has no prompt.
  std::optional<Token> last_token;   ///< Ends a text.
};

struct Generation {
  Request request;        ///< Its `tokens` and `seed` are set.
  text::Spacing spacing;  ///< After the prompt.
};

struct Scoring {
  Scores scores;
  decltype(ScoreRequest::on_logits) on_logits;
};

struct Job {
  std::variant<Generation, Scoring> work;
  int samples = 1;

  RequestId id = 0;
  int started = 0;
  int ended = 0;
};

/// These fail as `invalid_input`, saying what is wrong and what is allowed.
std::unique_ptr<Job> make_job(Request request, const Language& language);
std::unique_ptr<Job> make_job(ScoreRequest request, const Language& language);

/// Fills in the totals, once all tokens have their scores.
void add_up(Scores& scores);

}  // namespace gpt2::engine
