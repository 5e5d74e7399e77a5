// Passes over a whole vocabulary, for the sampler and for scores.
#pragma once

#include "kernels/cpu/functions.hpp"

namespace gpt2::kernels::GPT2_ISA {

inline float largest_magnitude(const float* values, int count) {
  Vec largest = zero();
  Vec nan_if_infinite = zero();
  for (int i = 0; i < count; i += lanes) {
    const Vec value = keep_first(count - i, load(values + i), zero());
    largest = max(largest, abs(value));
    nan_if_infinite = nan_if_infinite + value * zero();
  }
  return max_of(largest) + sum_of(nan_if_infinite);
}

inline int find_above(const float* logits, int from, int count, float floor) {
  int i = from;
  while (i + lanes <= count && !any(splat(floor) < load(logits + i))) i += lanes;
  while (i < count && !(floor < logits[i])) ++i;
  return i;
}

inline std::uint32_t reaching(const float* logits, float floor) {
  static constexpr float bits[lanes] = {1,   2,   4,    8,    16,   32,   64,    128,
                                        256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
  const auto half = [floor](const float* from) {
    return std::uint32_t(sum_of(select(load(from) < splat(floor), zero(), load(bits))));
  };
  return half(logits) | half(logits + lanes) << unsigned{lanes};
}

inline void weigh(const float* logits, int count, float sharpness, float* weights) {
  const Vec highest = splat(max_of(logits, count));
  for (int i = 0; i < count; i += lanes) {
    store(weights + i, exp((load(logits + i) - highest) * splat(sharpness)));
  }
}

inline Tally tally(const float* logits, const float* weights, int count, float floor) {
  Vec found = zero();
  Vec weight = zero();
  for (int i = 0; i < count; i += lanes) {
    const Mask below = load(logits + i) < splat(floor);
    found = found + keep_first(count - i, select(below, zero(), splat(1)), zero());
    weight = weight + keep_first(count - i, select(below, zero(), load(weights + i)), zero());
  }
  return {int(sum_of(found)), sum_of(weight)};
}

inline TargetScore score(const float* logits, int count, int target) {
  const float highest = max_of(logits, count);
  const Vec own = splat(logits[target]);
  // Short runs are summed in float and their totals in double, or the many small terms would be
  // lost beside the few large ones.
  constexpr int run = 16 * lanes;
  double total = 0;
  Vec ahead = zero();
  for (int start = 0; start < count; start += run) {
    Vec sum = zero();
    for (int i = start; i < smaller(count, start + run); i += lanes) {
      const Vec logit = keep_first(count - i, load(logits + i), splat(-infinity));
      sum = sum + exp(logit - splat(highest));
      // A tie goes to the lower token.
      const Vec if_tied = keep_first(target - i, splat(1), zero());
      ahead = ahead + select(own < logit, splat(1), select(logit < own, zero(), if_tied));
    }
    total += sum_of(sum);
  }
  return {highest + log(total), int(sum_of(ahead)) + 1};
}

inline float entropy(const float* logits, int count) {
  const Vec highest = splat(max_of(logits, count));
  // With weights w = exp(gap) and their total t, the entropy is log(t) - sum(w gap) / t.
  constexpr int run = 16 * lanes;
  double total = 0;
  double weighted_gaps = 0;
  for (int start = 0; start < count; start += run) {
    Vec sum = zero();
    Vec weighted = zero();
    for (int i = start; i < smaller(count, start + run); i += lanes) {
      const Vec gap = keep_first(count - i, load(logits + i) - highest, splat(-2 * exp_limit));
      const Vec weight = exp(gap);
      sum = sum + weight;
      weighted = fma(weight, gap, weighted);
    }
    total += sum_of(sum);
    weighted_gaps += sum_of(weighted);
  }
  return float((log(total) - weighted_gaps / total) / 0.6931471805599453);
}

}  // namespace gpt2::kernels::GPT2_ISA
