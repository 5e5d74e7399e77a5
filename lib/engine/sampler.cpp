#include "engine/sampler.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "base/units.hpp"

namespace gpt2::engine {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

/// Floats numbered in their own order, so that a bisection ends in 32 steps.
std::int64_t ordinal(float value) {
  const auto bits = std::bit_cast<std::int32_t>(value);
  return bits < 0 ? -std::int64_t{bits & 0x7FFFFFFF} : bits;
}

float from_ordinal(std::int64_t number) {
  const auto magnitude = std::bit_cast<float>(static_cast<std::int32_t>(std::max(number, -number)));
  return number < 0 ? -magnitude : magnitude;
}

}  // namespace

std::optional<Token> Distribution::draw(double fraction) const {
  double total = 0;
  for (const float weight : weights) total += weight;
  if (!(total > 0)) return {};

  // The same sums in the same order, so the last token with any weight ends the walk at the latest.
  std::size_t index = 0;
  for (double sum = weights[0]; sum <= fraction * total && sum < total;) sum += weights[++index];
  return tokens.empty() ? static_cast<Token>(index) : tokens[index];
}

Sampler::Sampler(const kernels::Kernels& kernels, int vocabulary, Arena& arena)
    : kernels_(kernels),
      candidates_(arena.make<Candidate>(few, Use::scratch)),
      few_tokens_(arena.make<Token>(few, Use::scratch)),
      few_logits_(arena.make<float>(few, Use::scratch)),
      weights_(arena.make<float>(round_up(vocabulary, kernels::lanes), Use::scratch)) {}

Distribution Sampler::distribution(std::span<const float> logits, const Request& request) {
  const int top_k = request.temperature == 0 ? 1 : request.top_k;
  std::span<const Token> tokens;
  if (top_k > 0 && top_k <= few) {
    const auto candidates = highest(logits, top_k);
    std::ranges::transform(candidates, few_tokens_.begin(), &Candidate::token);
    std::ranges::transform(candidates, few_logits_.begin(), &Candidate::logit);
    tokens = few_tokens_.first(candidates.size());
    logits = few_logits_.first(candidates.size());
  }
  const int count = static_cast<int>(logits.size());
  const float sharpness = 1 / std::max(request.temperature, 1e-30F);
  kernels_.weigh(logits.data(), count, sharpness, weights_.data());

  if (top_k > 0 && top_k < count) {
    keep_highest(logits, float(top_k), [](kernels::Tally tally) { return float(tally.count); });
  }
  if (request.top_p < 1) {
    const float total = kernels_.tally(logits.data(), weights_.data(), count, -infinity).weight;
    keep_highest(logits, request.top_p * total, [](kernels::Tally tally) { return tally.weight; });
  }
  if (request.min_p > 0) {
    // The likeliest token's weight is 1.
    for (float& weight : weights_.first(count)) weight *= float(weight >= request.min_p);
  }
  return {tokens, weights_.first(count)};
}

std::span<const Sampler::Candidate> Sampler::highest(std::span<const float> logits, int count) {
  const auto better = [](const Candidate& a, const Candidate& b) {
    return a.logit > b.logit || (a.logit == b.logit && a.token < b.token);
  };
  const int size = static_cast<int>(logits.size());
  const auto heap = candidates_.first(std::min(count, size));  // The worst is on top.
  Token token = 0;
  for (Candidate& candidate : heap) {
    candidate = {logits[token], token};
    ++token;
  }
  std::ranges::make_heap(heap, better);
  while ((token = kernels_.find_above(logits.data(), token, size, heap.front().logit)) < size) {
    std::ranges::pop_heap(heap, better);
    heap.back() = {logits[token], token};
    std::ranges::push_heap(heap, better);
    ++token;
  }
  std::ranges::sort_heap(heap, better);
  return heap;
}

/// Zeroes all weights but those of the fewest highest logits that measure `enough`. It finds the
/// lowest of them by bisection, which takes a fraction of the time of sorting a vocabulary.
template <class Measure>
void Sampler::keep_highest(std::span<const float> logits, float enough, Measure measure) {
  const auto measure_from = [&](std::int64_t floor) {
    return measure(kernels_.tally(logits.data(), weights_.data(), static_cast<int>(logits.size()),
                                  from_ordinal(floor)));
  };
  std::int64_t reaches = ordinal(-infinity);
  std::int64_t falls_short = ordinal(infinity);
  while (reaches + 1 < falls_short) {
    const std::int64_t middle = reaches + (falls_short - reaches) / 2;
    (measure_from(middle) >= enough ? reaches : falls_short) = middle;
  }

  const float lowest = from_ordinal(reaches);
  double kept = measure_from(falls_short);
  for (std::size_t i = 0; i < logits.size(); ++i) {
    if (logits[i] == lowest && kept < enough) {
      kept += measure({1, weights_[i]});
    } else {
      weights_[i] *= float(logits[i] > lowest);
    }
  }
}

}  // namespace gpt2::engine
