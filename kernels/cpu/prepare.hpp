// One row of activations made ready for `multiply`: layer norm, and at int8, rounding.
#pragma once

#include "kernels/cpu/rotate.hpp"

namespace gpt2::kernels::GPT2_ISA {

struct Moments {
  float mean;
  float inverse_deviation;
};

inline Moments moments_of(const float* row, int width, float epsilon) {
  Vec sum = zero();
  for (int i = 0; i < width; i += lanes) sum = sum + keep_first(width - i, load(row + i), zero());
  const float mean = sum_of(sum) / float(width);

  Vec squares = zero();
  for (int i = 0; i < width; i += lanes) {
    const Vec centred = keep_first(width - i, load(row + i) - splat(mean), zero());
    squares = fma(centred, centred, squares);
  }
  return {mean, 1 / square_root(sum_of(squares) / float(width) + epsilon)};
}

inline void quantize(const float* from, QuantizedGroup& to) {
  Vec values[group_vectors];
  for (int i = 0; i < group_vectors; ++i) values[i] = load(from + i * lanes);
  rotate_along(values);

  // Each value and each pair's sum must fit, as `dot4` asks.
  Vec largest = zero();
  for (const Vec& value : values) {
    largest = max(largest, max(abs(value), abs(value + exchange<1>(value))));
  }
  const float range = max_of(largest);
  const Vec inverse = splat(range > 1e-30F ? 127 / range : 0);

  Vec sum = zero();
  for (int i = 0; i < group_vectors; ++i) {
    const Vec rounded = round(values[i] * inverse);
    store(to.values + i * lanes, rounded);
    sum = sum + rounded;
  }
  const float total = sum_of(sum);
  // `total` is NaN if any input was not finite, and the scale passes that on.
  to.scale = range / (127.F * group_inputs) + 0 * total;
  to.offset = total > -infinity ? -128 * std::int32_t(total) : 0;
}

inline void prepare(const Matrix& matrix, const Norm& norm, const float* from, int width,
                    const Inputs& to, int row) {
  const Moments moments = norm.gain != nullptr ? moments_of(from, width, norm.epsilon) : Moments{};
  const bool rounds = matrix.format == Format::int8;
  if (matrix.exact_columns != nullptr) store(to.exact + row * exact_inputs, zero());

  for (int group = 0; group < matrix.groups; ++group) {
    const std::size_t place = std::size_t(group) * to.rows + row;
    const int first = group * group_inputs;
    float staged[group_inputs];
    float* values = rounds ? staged : to.floats + place * group_inputs;

    for (int i = first; i < first + group_inputs; i += lanes) {
      Vec value = load(from + i);
      if (norm.gain != nullptr) {
        value = (value - splat(moments.mean)) * splat(moments.inverse_deviation);
        value = fma(value, load(norm.gain + i), load(norm.bias + i));
      }
      store(values + (i - first), keep_first(width - i, value, zero()));
    }
    for (int i = 0; matrix.exact_columns != nullptr && i < exact_inputs; ++i) {
      const int input = matrix.exact_columns[i] - first;
      if (input < 0 || input >= group_inputs) continue;
      to.exact[row * exact_inputs + i] = values[input];
      values[input] = 0;
    }
    if (rounds) quantize(values, to.quantized[place]);
  }
}

}  // namespace gpt2::kernels::GPT2_ISA
