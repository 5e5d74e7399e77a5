// One row of activations made ready for `multiply`: layer norm, and at int8, rounding.
#pragma once

#include "kernels/cpu/rotate.hpp"
#include "kernels/cpu/tile.hpp"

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

inline float norm_of(const QuantizedGroup& group) {
  int squares = 0;
  for (const std::int8_t value : group.values) squares += value * value;
  return square_root(float(squares));
}

GPT2_IN_REGISTERS void quantize(Vec (&values)[group_vectors], QuantizedGroup& to) {
  rotate_along(values);

  // Each value and each pair's sum must fit, as `dot4` asks.
  Vec largest = zero();
  GPT2_UNROLLED
  for (const Vec& value : values) {
    largest = max(largest, max(abs(value), abs(value + exchange<1>(value))));
  }
  const float range = max_of(largest);
  const Vec inverse = splat(range > 1e-30F ? 127 / range : 0);

  Vec sum = zero();
  GPT2_UNROLLED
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

/// Moves those inputs of a group that stay in float to `exact`.
inline void take_exact_inputs(const int* columns, int first, float* values, float* exact) {
  for (int i = 0; i < exact_inputs; ++i) {
    const int input = columns[i] - first;
    if (input < 0 || input >= group_inputs) continue;
    exact[i] = values[input];
    values[input] = 0;
  }
}

inline void prepare(const Matrix& matrix, const Norm& norm, const float* from, int width,
                    const Inputs& to, int row) {
  const Moments moments = norm.gain != nullptr ? moments_of(from, width, norm.epsilon) : Moments{};
  if (matrix.exact_columns != nullptr) store(to.exact + row * exact_inputs, zero());

  for (int group = 0; group < matrix.groups; ++group) {
    const std::size_t place = std::size_t(group) * to.rows + row;
    const int first = group * group_inputs;
    Vec values[group_vectors];
    const auto each = [&](auto function) {
      GPT2_UNROLLED
      for (int i = 0; i < group_vectors; ++i) function(values[i], i * lanes);
    };

    each([&](Vec& value, int i) {
      // 4 KiB further on is usually the next row, which another core may have written.
      prefetch(from + first + i, 4096);
      value = load(from + first + i);
    });
    if (norm.gain != nullptr) {
      each([&](Vec& value, int i) {
        value = (value - splat(moments.mean)) * splat(moments.inverse_deviation);
        value = fma(value, load(norm.gain + first + i), load(norm.bias + first + i));
      });
    }
    if (first + group_inputs > width) {
      each([&](Vec& value, int i) { value = keep_first(width - first - i, value, zero()); });
    }
    if (matrix.exact_columns != nullptr) {
      float staged[group_inputs];
      each([&](Vec& value, int i) { store(staged + i, value); });
      take_exact_inputs(matrix.exact_columns, first, staged, to.exact + row * exact_inputs);
      each([&](Vec& value, int i) { value = load(staged + i); });
    }
    if (matrix.format == Format::int8) {
      quantize(values, to.quantized[place]);
      if (matrix.split) to.quantized[place].norm = norm_of(to.quantized[place]);
    } else {
      each([&](Vec& value, int i) { store(to.floats + place * group_inputs + i, value); });
    }
  }
}

}  // namespace gpt2::kernels::GPT2_ISA
