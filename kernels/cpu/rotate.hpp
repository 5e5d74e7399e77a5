// The Walsh-Hadamard transform H of one group, without its scale: H H = group_inputs.
//
// At int8, weights and inputs are both rotated before they are rounded. Their products stay the
// same, but an outlier is spread over its group, and no longer sets the scale for the rest.
#pragma once

#include "kernels/cpu/vector.hpp"

namespace gpt2::kernels::GPT2_ISA {

constexpr int group_vectors = group_inputs / lanes;

/// Rotates each lane on its own, across `Count` vectors.
template <int Count>
void rotate_across(Vec (&vectors)[Count]) {
  for (int distance = 1; distance < Count; distance *= 2) {
    for (int start = 0; start < Count; start += 2 * distance) {
      for (int i = start; i < start + distance; ++i) {
        const Vec a = vectors[i];
        const Vec b = vectors[i + distance];
        vectors[i] = a + b;
        vectors[i + distance] = a - b;
      }
    }
  }
}

template <int Distance>
Vec butterfly(Vec a) {
  const Vec numbers = lane_numbers();
  const Vec signs = select(numbers < exchange<Distance>(numbers), splat(1), splat(-1));
  return a * signs + exchange<Distance>(a);
}

/// Rotates a group that lies along the lanes.
inline void rotate_along(Vec (&group)[group_vectors]) {
  for (Vec& a : group) a = butterfly<8>(butterfly<4>(butterfly<2>(butterfly<1>(a))));
  rotate_across(group);
}

}  // namespace gpt2::kernels::GPT2_ISA
