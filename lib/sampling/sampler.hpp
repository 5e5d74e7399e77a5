// From one row's candidates or logits to a sample's next token.
#pragma once

#include <array>
#include <bitset>
#include <optional>
#include <span>

#include "base/float_mode.hpp"
#include "sampling/distribution.hpp"
#include "sampling/sample.hpp"

namespace gpt2::sampling {

/// What keeps a sample of a `distinct` request apart from the earlier ones.
struct Rivals {
  /// The earlier samples whose text is still the same as this one's. They have the same logits, so
  /// it can work out what they draw, wherever and whenever they run, and take something else.
  std::bitset<max_distinct_samples> twins = {};
  /// Tokens that led to another sample's first word. They may not start this one's.
  std::array<Token, max_distinct_samples> taken = {};
  int taken_count = 0;
};

/// Says what a sample needs of a row: its controls, and as few candidates as will do. `seen` is the
/// text up to and with the row, which is `drafts` tokens ahead of the sample.
void describe_row(const Sample& sample, int drafts, std::span<const Token> seen,
                  std::span<const std::uint32_t> mask, model::Row& row);

class Sampler {
 public:
  Sampler(const kernels::Kernels& kernels, int vocabulary, int context, Arena& arena);

  /// Each starts on a token, and `draw` then settles it. The arguments must hold until it has.
  void begin(const Sample& sample, const Rivals& rivals, const model::Row& row,
             const model::Candidates& candidates);
  /// Applies the controls, and passes on what the request's `on_logits` throws. Without a `mode` it
  /// only prepares `report_logprobs`, for a token that is not drawn.
  void begin(const Sample& sample, const Rivals& rivals, const model::Row& row,
             std::span<float> logits, StandardFloats* mode);

  enum class Outcome {
    settled,
    again,            ///< The rules on text refused a token. A step may end between two draws.
    needs_all_logits  ///< They refused so many that the candidates ran out.
  };
  Outcome draw();

  // Once it is settled.
  std::optional<Token> token() const { return token_; }  ///< None if no token may come.
  const Rivals& rivals() const { return rivals_; }
  const Distribution& distribution() const { return distribution_; }
  /// From the model's own distribution, before any control. `room` holds the likeliest tokens.
  void report_logprobs(Token token, Event& event, std::span<TokenLogprob> room);

  /// Draws one of a request's choices by its probability. Distinct samples each take another.
  int draw_choice(const Generation& generation, int sample, std::span<const float> logprobs);

 private:
  void start(const Sample& sample, const Rivals& rivals);
  bool is_taken(Token token) const;
  void rule_out(Token token);

  const kernels::Kernels& kernels_;
  Distribution distribution_;
  std::span<model::Candidate> list_room_;
  std::span<float> logits_room_;
  std::span<float> scratch_;

  const Sample* sample_ = nullptr;
  Rivals rivals_;
  int twin_ = 0;  ///< Whose draw is being repeated. After all twins comes the sample's own.
  int attempt_ = 0;
  std::optional<Token> token_;

  // What is still in the draw: a list, or else all logits.
  std::span<model::Candidate> list_;
  bool list_is_cut_ = false;  ///< Tokens that are not in it may come too.
  std::span<float> logits_;
  // The model's own, for log-probabilities.
  model::Candidates own_candidates_;
  std::span<const float> own_logits_;
};

}  // namespace gpt2::sampling
