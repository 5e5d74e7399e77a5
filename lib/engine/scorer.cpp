#include "engine/scorer.hpp"

#include <algorithm>
#include <limits>

#include "base/units.hpp"

namespace gpt2::engine {

Scorer::Scorer(const kernels::Kernels& kernels, int vocabulary, Arena& arena)
    : kernels_(kernels),
      kinds_(arena.make<float>(round_up(vocabulary, kernels::lanes), Use::other)),
      negated_kinds_(arena.make<float>(round_up(vocabulary, kernels::lanes), Use::other)),
      weights_(arena.make<float>(round_up(vocabulary, kernels::lanes), Use::scratch)) {}

void Scorer::learn(const sampling::Encoder& encoder) {
  for (Token token = 0; token < encoder.drawable; ++token) {
    if (encoder.language.is_end(token)) continue;
    kinds_[token] = encoder.codec.bytes(token).starts_with(' ') ? 1 : -1;
    negated_kinds_[token] = -kinds_[token];
  }
  // Rows that pad the vocabulary are of neither kind.
  std::ranges::fill(kinds_.subspan(encoder.drawable), -1.F);
  std::ranges::fill(negated_kinds_.subspan(encoder.drawable), -1.F);
}

void Scorer::record(ScoredText& text, std::size_t position, model::TargetScore score) {
  text.scores.logprobs[position + 1] = score.logprob;
  text.scores.ranks[position + 1] = score.rank;
  if (!text.scores.entropies.empty()) text.scores.entropies[position + 1] = score.entropy;
  text.catch_up();
}

void Scorer::record(ScoredText& text, std::size_t position, std::span<const float> logits) {
  if (!text.boundaries.empty()) text.boundaries[position] = boundary(logits);
  if (!text.wants(position + 1)) return;
  const Token target = text.scores.tokens[position + 1];
  const auto [log_sum_exp, rank] = kernels_.score(logits.data(), int(logits.size()), target);
  const float entropy =
      text.scores.entropies.empty() ? 0 : kernels_.entropy(logits.data(), int(logits.size()));
  record(text, position, {static_cast<float>(logits[target] - log_sum_exp), rank, entropy});
}

Boundary Scorer::boundary(std::span<const float> logits) {
  const int count = static_cast<int>(logits.size());
  kernels_.weigh(logits.data(), count, 1, weights_.data());
  const auto weight = [&](std::span<const float> kinds, float floor) -> double {
    return std::max(kernels_.tally(kinds.data(), weights_.data(), count, floor).weight,
                    std::numeric_limits<float>::min());
  };
  const double total = weight(kinds_, -1);
  return {.word_ends = float(-kernels_.log(total / weight(kinds_, 0))),
          .word_goes_on = float(-kernels_.log(total / weight(negated_kinds_, 0)))};
}

}  // namespace gpt2::engine
