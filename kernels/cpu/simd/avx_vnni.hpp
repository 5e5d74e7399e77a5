// The int8 dot product of AVX-VNNI, for processors that have it without AVX-512.
#pragma once

#include "kernels/cpu/simd/avx_ints.hpp"

namespace gpt2::kernels::GPT2_ISA {

constexpr const char* isa_name = "avx_vnni";
constexpr int int8_rate = 120'000;

// Two instructions start in a cycle and each takes five, so ten sums must be under way. Ours take
// 12 registers, and weights and an input 3.
constexpr int int8_sums = 6;
constexpr int int8_tile_rows = 6;
constexpr int least_own_rows = 1;

inline Ints dot4(Ints sums, Bytes weights, std::int32_t inputs) {
  const auto dot = [inputs](Ints::Lanes sum, __m256i half) {
    return Ints::Lanes(_mm256_dpbusd_avx_epi32(__m256i(sum), half, _mm256_set1_epi32(inputs)));
  };
  return {dot(sums.low, weights.low), dot(sums.high, weights.high)};
}

}  // namespace gpt2::kernels::GPT2_ISA
