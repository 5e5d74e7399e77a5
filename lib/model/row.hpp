// What the engine asks of a back end, and what comes back.
#pragma once

#include <cstdint>
#include <limits>
#include <span>

#include "gpt2/request.hpp"
#include "kernels/cpu/kernels.hpp"

namespace gpt2::model {

using Page = std::int32_t;
inline constexpr int page_positions = 16;

/// The logit of a token that must not come.
inline constexpr float never = -std::numeric_limits<float>::infinity();

/// Changes to a row's logits, with transformers' meanings, in the order in which they apply. None
/// makes a lower logit of a token higher than a higher one, so they can be applied to bounds too.
struct Controls {
  std::span<const TokenBias> bias = {};
  std::span<const Token> seen = {};  ///< The row's text so far, for the next two.
  float repetition_penalty = 1;
  int no_repeat_ngram = 0;
  std::span<const Token> excluded = {};
  /// If not empty, token t may come only where bit `t % 32` of word `t / 32` is set.
  std::span<const std::uint32_t> mask = {};

  bool any() const {
    return !bias.empty() || repetition_penalty != 1 || no_repeat_ngram > 0 || !excluded.empty() ||
           !mask.empty();
  }
};

/// In the order of how much the head must give.
enum class Want : std::uint8_t { nothing, score, candidates, logits };

/// The most candidates that a row may ask for.
inline constexpr int max_top = 128;

/// One token to compute. A batch is a flat list of these, from any mix of sequences. The rows of
/// one sequence lie together and in order.
struct Row {
  Token token = 0;
  int position = 0;
  /// The sequence's page table. Each earlier position is in the KV cache, or in the same batch.
  const Page* pages = nullptr;
  Want want = Want::nothing;
  Token target = 0;  ///< The token to score.

  // For candidates: the `top` highest logits among the first `tokens`, after the controls.
  int top = 0;
  int tokens = 0;
  Controls controls = {};
  bool wants_log_sum_exp = false;
};

struct TargetScore {
  float logprob = 0;
  int rank = 0;
};

struct Candidate {
  float logit;
  Token token;
};

struct Candidates {
  /// Highest first, and a tie goes to the lower token. Fewer than `top` if no more may come.
  std::span<const Candidate> best = {};
  double log_sum_exp = 0;   ///< On request: of all the logits, before the controls.
  bool overflowed = false;  ///< A logit was not finite, so the rest means nothing.
};

/// `scratch` is at least as long as `Controls::seen`.
void apply_controls(const Controls& controls, std::span<float> logits, std::span<float> scratch);

/// Fills `into` with the highest logits above `never`, in the order of `Candidates::best`, and
/// returns the part that it filled. The logits are padded to whole vectors.
std::span<Candidate> highest_logits(const kernels::Kernels& kernels, std::span<const float> logits,
                                    std::span<Candidate> into);

/// A row's candidates from all of its logits, which this changes. `into` has room for `Row::top`.
Candidates select_candidates(const kernels::Kernels& kernels, const Row& row,
                             std::span<float> logits, std::span<float> scratch,
                             std::span<Candidate> into);

}  // namespace gpt2::model
