// The int8 dot product of AVX2, in three instructions.
#pragma once

#include "kernels/cpu/simd/avx_ints.hpp"

namespace gpt2::kernels::GPT2_ISA {

constexpr const char* isa_name = "avx2";
constexpr int int8_rate = 70'000;

// Weights, an input, the ones and two products take 6 registers beside the sums' 8.
constexpr int int8_sums = 4;
constexpr int int8_tile_rows = 4;

inline Ints dot4(Ints sums, Bytes weights, std::int32_t inputs) {
  const auto dot = [inputs](__m256i half) {
    const __m256i pairs = _mm256_maddubs_epi16(half, _mm256_set1_epi32(inputs));
    return Ints::Lanes(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
  };
  return {Ints::add(sums.low, dot(weights.low)), Ints::add(sums.high, dot(weights.high))};
}

}  // namespace gpt2::kernels::GPT2_ISA
