// What the engine asks of a back end, and what comes back.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "gpt2/request.hpp"
#include "kernels/cpu/kernels.hpp"

namespace gpt2::model {

using Page = std::int32_t;
inline constexpr int page_positions = 16;

/// The logit of a token that must not come.
inline constexpr float never = -std::numeric_limits<float>::infinity();

/// Changes to a row's logits, with transformers' meanings, in the order in which they apply.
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

/// In the order of how much the head must give. A row that wants only `hidden` states skips it.
enum class Want : std::uint8_t { nothing, hidden, score, candidates, logits };

/// The most candidates that a row may ask for.
inline constexpr int max_top = 128;

/// Where a text's hidden states go.
struct HiddenStates {
  std::vector<int> layers;               ///< 0 is the embedding, and the last has the final norm.
  std::span<std::vector<float>> values;  ///< For each of those: [tokens x width].
};

inline constexpr int all_layers = std::numeric_limits<int>::max();

/// How the sampler will draw from a row's candidates. With it, a back end can guess the token and
/// start on the sequence's next position, which has a page. The sampler's own draw decides the
/// text.
struct Draw {
  float temperature;
  int top_k;
  float top_p;
  float min_p;
  float fraction;  ///< The random number.
};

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
  std::optional<Draw> draw = {};

  bool wants_entropy = false;  ///< With its score.
  /// If set, the back end stores the row's states there, as those of token `hidden_index`. The row
  /// must want something.
  const HiddenStates* hidden = nullptr;
  std::size_t hidden_index = 0;
  /// How many layers it needs. The back end may skip the others, and then caches nothing for them.
  int layers = all_layers;
};

struct TargetScore {
  float logprob = 0;
  int rank = 0;
  float entropy = 0;  ///< In bits, on request.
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

/// The most layers that one of the rows needs, of a model that has so many.
int layers_needed(std::span<const Row> rows, int layers);
/// Whether one of the rows wants its state after so many layers.
bool wants_hidden(std::span<const Row> rows, int layer);
/// Stores the row's state after so many layers, if it wants that. The norm applies unless its gain
/// is null.
void store_hidden(const Row& row, int layer, std::span<const float> state,
                  const kernels::Norm& norm);

}  // namespace gpt2::model
