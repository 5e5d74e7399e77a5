// The Walsh-Hadamard transform H of one group, without its scale: H H = group_inputs.
//
// At int8, weights and inputs are both rotated before they are rounded. Their products stay the
// same, but an outlier is spread over its group, and no longer sets the scale for the rest.
#pragma once

#include "kernels/cpu/vector.hpp"

namespace gpt2::kernels::GPT2_ISA {

constexpr int group_vectors = group_inputs / lanes;

/// Rotates each lane on its own, across `Count` vectors.
template <int Distance = 1, int Count>
GPT2_IN_REGISTERS void rotate_across(Vec (&vectors)[Count]) {
#pragma GCC unroll 4
  for (int pair = 0; pair < Count / 2; ++pair) {
    const int i = pair + pair / Distance * Distance;
    const Vec a = vectors[i];
    const Vec b = vectors[i + Distance];
    vectors[i] = a + b;
    vectors[i + Distance] = a - b;
  }
  if constexpr (2 * Distance < Count) rotate_across<2 * Distance>(vectors);
}

template <int Distance>
GPT2_IN_REGISTERS Vec butterfly(Vec a) {
  return fma(a, select(first_of_pairs<Distance>(), splat(1), splat(-1)), exchange<Distance>(a));
}

/// Rotates a group that lies along the lanes.
GPT2_IN_REGISTERS void rotate_along(Vec (&group)[group_vectors]) {
  GPT2_UNROLLED
  for (Vec& a : group) a = butterfly<8>(butterfly<4>(butterfly<2>(butterfly<1>(a))));
  rotate_across(group);
}

}  // namespace gpt2::kernels::GPT2_ISA
