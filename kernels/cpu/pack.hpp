// Weights into the layout that `Matrix` describes, and back.
#pragma once

#include "kernels/cpu/planes.hpp"
#include "kernels/cpu/rotate.hpp"

namespace gpt2::kernels::GPT2_ISA {

inline void pack_int8(const Matrix& matrix, int panel, int group, Vec (&weights)[group_inputs]) {
  for (int i = 0; matrix.exact_columns != nullptr && i < exact_inputs; ++i) {
    const int input = matrix.exact_columns[i] - group * group_inputs;
    if (input < 0 || input >= group_inputs) continue;
    store(exact_of(matrix, panel) + i * lanes, weights[input]);
    weights[input] = zero();
  }
  rotate_across(weights);

  Vec largest = zero();
  for (const Vec& weight : weights) largest = max(largest, abs(weight));
  Half* scales = scales_of(matrix, panel, group);
  store(scales, largest / splat(127));
  const Vec inverse = select(zero() < load(scales), splat(1) / load(scales), zero());

  auto* to = group_of<std::uint8_t>(matrix, panel, group);
  for (int input = 0; input < group_inputs; input += 4, to += 4 * lanes) {
    std::int8_t bytes[4][lanes];
    for (int k = 0; k < 4; ++k) store(bytes[k], round(clamp(weights[input + k] * inverse, 127)));
    for (int lane = 0; lane < lanes; ++lane) {
      for (int k = 0; k < 4; ++k) to[4 * lane + k] = std::uint8_t(bytes[k][lane] + 128);
    }
  }
}

inline void pack(const Matrix& matrix, int panel, int group, const float* from,
                 std::size_t stride) {
  Vec weights[group_inputs];
  for (int i = 0; i < group_inputs; ++i) weights[i] = load(from + i * stride);
  const auto copy_to = [&](auto* to) {
    for (int i = 0; i < group_inputs; ++i) store(to + i * lanes, weights[i]);
  };
  switch (matrix.format) {
    case Format::int8:
      return pack_int8(matrix, panel, group, weights);
    case Format::f16:
      return copy_to(group_of<Half>(matrix, panel, group));
    case Format::f32:
      return copy_to(group_of<float>(matrix, panel, group));
  }
}

/// One lane of `count` vectors in a row, `count` being a multiple of `lanes`.
template <class Weight>
void copy_lane(const Weight* from, int lane, int count, float* to) {
  for (int start = 0; start < count; start += lanes) {
    Weight picked[lanes];
    for (int i = 0; i < lanes; ++i) picked[i] = from[(start + i) * lanes + lane];
    store(to + start, load(picked));
  }
}

inline void unpack_int8(const Matrix& matrix, int panel, int lane, float* to) {
  for (int group = 0; group < matrix.groups; ++group) {
    std::uint8_t joined[group_weights];
    if (matrix.split) join(matrix, panel, group, joined);
    const auto* from =
        (matrix.split ? joined : group_of<std::uint8_t>(matrix, panel, group)) + 4 * lane;
    float values[group_inputs];
    for (int i = 0; i < group_inputs; i += 4) {
      for (int k = 0; k < 4; ++k) values[i + k] = float(from[i * lanes + k] - 128);
    }
    Vec weights[group_vectors];
    for (int i = 0; i < group_vectors; ++i) weights[i] = load(values + i * lanes);
    rotate_along(weights);

    store(values, load(scales_of(matrix, panel, group)));
    const Vec scale = splat(values[lane] / group_inputs);
    for (int i = 0; i < group_vectors; ++i) {
      store(to + group * group_inputs + i * lanes, weights[i] * scale);
    }
  }
  if (matrix.exact_columns == nullptr) return;
  float exact[exact_inputs];
  copy_lane(exact_of(matrix, panel), lane, exact_inputs, exact);
  for (int i = 0; i < exact_inputs; ++i) {
    if (matrix.exact_columns[i] >= 0) to[matrix.exact_columns[i]] = exact[i];
  }
}

inline void unpack(const Matrix& matrix, int output, float* to) {
  const int panel = output / lanes;
  const int lane = output % lanes;
  const int inputs = matrix.groups * group_inputs;
  switch (matrix.format) {
    case Format::int8:
      return unpack_int8(matrix, panel, lane, to);
    case Format::f16:
      return copy_lane(group_of<Half>(matrix, panel, 0), lane, inputs, to);
    case Format::f32:
      return copy_lane(group_of<float>(matrix, panel, 0), lane, inputs, to);
  }
}

}  // namespace gpt2::kernels::GPT2_ISA
