#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <random>
#include <span>
#include <vector>

namespace gpt2::test {

/// Kernels may read their padding, but must not let it into a result.
constexpr float poison = std::numeric_limits<float>::quiet_NaN();

/// From `-limit` to `limit`.
inline std::vector<float> random_floats(std::size_t count, unsigned seed, float limit = 1) {
  std::mt19937 random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = limit * (float(random() >> 8U) * 0x1p-23F - 1);
  return values;
}

/// Rows of `width`, laid `stride` apart.
inline std::vector<float> spread(const std::vector<float>& values, int width, int stride,
                                 float padding = poison) {
  std::vector<float> rows(values.size() / width * stride, padding);
  for (std::size_t i = 0; i < values.size(); ++i) rows[i / width * stride + i % width] = values[i];
  return rows;
}

inline std::vector<float> squeeze(const std::vector<float>& rows, int width, int stride) {
  std::vector<float> values(rows.size() / stride * width);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = rows[i / width * stride + i % width];
  return values;
}

/// The largest difference, as a share of the largest expected value. Infinite if any is NaN.
template <class Expected>
double relative_error(const std::vector<float>& actual, const std::vector<Expected>& expected) {
  double error = actual.size() == expected.size() ? 0 : INFINITY;
  double largest = 0;
  for (std::size_t i = 0; i < std::min(actual.size(), expected.size()); ++i) {
    error = std::max(error,
                     std::isnan(actual[i]) ? INFINITY : std::abs(double(actual[i]) - expected[i]));
    largest = std::max<double>(largest, std::abs(expected[i]));
  }
  return error / largest;
}

/// Between the distributions that two rows of logits give.
inline double kl_divergence(std::span<const float> exact, std::span<const float> rounded) {
  // Both are shifted alike, so the shift cancels.
  const double shift = std::ranges::max(exact);
  double exact_sum = 0;
  double rounded_sum = 0;
  double weighted_gap = 0;
  for (std::size_t token = 0; token < exact.size(); ++token) {
    const double weight = std::exp(exact[token] - shift);
    exact_sum += weight;
    rounded_sum += std::exp(rounded[token] - shift);
    weighted_gap += weight * (double{exact[token]} - rounded[token]);
  }
  return weighted_gap / exact_sum + std::log(rounded_sum / exact_sum);
}

}  // namespace gpt2::test
