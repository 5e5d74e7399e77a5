#include "sampling/distribution.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "base/units.hpp"

namespace gpt2::sampling {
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

Distribution::Distribution(const kernels::Kernels& kernels, int vocabulary, Arena& arena)
    : kernels_(kernels),
      candidates_(arena.make<model::Candidate>(max_listed, Use::scratch)),
      tokens_(arena.make<Token>(max_listed, Use::scratch)),
      logits_(arena.make<float>(max_listed, Use::scratch)),
      weights_(arena.make<float>(round_up(vocabulary, kernels::lanes), Use::scratch)) {}

void Distribution::assign(std::span<const model::Candidate> candidates, const Request& request) {
  candidates = candidates.first(std::min<std::size_t>(candidates.size(), top_k_of(request)));
  std::ranges::transform(candidates, tokens_.begin(), &model::Candidate::token);
  std::ranges::transform(candidates, logits_.begin(), &model::Candidate::logit);
  listed_ = true;
  weigh(logits_.first(candidates.size()), request);
}

void Distribution::assign(std::span<const float> logits, const Request& request) {
  if (const int top_k = top_k_of(request); top_k > 0 && top_k <= max_listed) {
    return assign(model::highest_logits(kernels_, logits, candidates_.first(top_k)), request);
  }
  listed_ = false;
  weigh(logits, request);
}

std::optional<Token> Distribution::draw(double fraction) const {
  double total = 0;
  for (const float weight : weights()) total += weight;
  if (!(total > 0)) return {};

  // The same sums in the same order, so the walk ends at the last token with any weight, or sooner.
  std::size_t index = 0;
  for (double sum = weights_[0]; sum <= fraction * total && sum < total;) sum += weights_[++index];
  return listed_ ? tokens_[index] : static_cast<Token>(index);
}

void Distribution::weigh(std::span<const float> logits, const Request& request) {
  count_ = static_cast<int>(logits.size());
  if (count_ == 0) return;
  const float sharpness = 1 / std::max(request.temperature, 1e-30F);
  kernels_.weigh(logits.data(), count_, sharpness, weights_.data());

  if (const int top_k = top_k_of(request); top_k > 0 && top_k < count_) {
    keep_highest(logits, float(top_k), [](kernels::Tally tally) { return float(tally.count); });
  }
  if (request.top_p < 1) {
    const float total = kernels_.tally(logits.data(), weights_.data(), count_, -infinity).weight;
    keep_highest(logits, request.top_p * total, [](kernels::Tally tally) { return tally.weight; });
  }
  if (request.min_p > 0) {
    // The likeliest token's weight is 1.
    for (float& weight : weights_.first(count_)) weight *= float(weight >= request.min_p);
  }
}

/// Keeps the highest logits until they measure `enough`, and zeroes the other weights. It finds the
/// cut by bisection, which takes a fraction of the time of sorting a vocabulary.
template <class Measure>
void Distribution::keep_highest(std::span<const float> logits, float enough, Measure measure) {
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

}  // namespace gpt2::sampling
