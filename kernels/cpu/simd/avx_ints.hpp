// The 32-bit sums of avx2.hpp and avx_vnni.hpp.
#pragma once

#include "kernels/cpu/simd/avx.hpp"

namespace gpt2::kernels::GPT2_ISA {

struct Ints {
#if defined(__GNUC__) || defined(__clang__)
  // As __m256i, a vector of 64-bit lanes, g++ would spill the sums.
  using Lanes = std::int32_t __attribute__((vector_size(32)));
  static Lanes add(Lanes a, Lanes b) { return a + b; }
#else
  using Lanes = __m256i;
  static Lanes add(Lanes a, Lanes b) { return _mm256_add_epi32(a, b); }
#endif
  Lanes low, high;
};

inline Ints start_dots(std::int32_t offset) {
  const auto half = Ints::Lanes(_mm256_set1_epi32(offset));
  return {half, half};
}
inline Vec to_floats(Ints a) {
  return {_mm256_cvtepi32_ps(__m256i(a.low)), _mm256_cvtepi32_ps(__m256i(a.high))};
}

}  // namespace gpt2::kernels::GPT2_ISA
