// The int8 dot product for AMD's cores up to Zen 2. One of their four vector pipes multiplies
// integers, and avx2.hpp needs it twice: for the products, and to widen them. Here the sums stay
// in 16 bits, at the cost of a shift and an addition, which other pipes take.
#pragma once

#include "kernels/cpu/simd/avx.hpp"

namespace gpt2::kernels::GPT2_ISA {

constexpr const char* isa_name = "zen2";
constexpr int int8_rate = 60'000;

// A vector of sums takes four registers, which leaves four for weights, an input and a product.
constexpr int int8_sums = 3;
constexpr int int8_tile_rows = 3;
// Fewer rows are bound by memory, and AVX2's wider tile reads more streams at once.
constexpr int least_own_rows = 3;

/// The exact sums of up to 128 vectors of 16-bit terms.
struct NarrowSums {
#if defined(__GNUC__) || defined(__clang__)
  // As __m256i, a vector of 64-bit lanes, g++ would spill the sums.
  using Lanes = std::uint16_t __attribute__((vector_size(32)));
  static Lanes add(Lanes a, Lanes b) { return a + b; }
#else
  using Lanes = __m256i;
  static Lanes add(Lanes a, Lanes b) { return _mm256_add_epi16(a, b); }
#endif
  Lanes wrapped;      ///< Of the terms, modulo 2^16.
  Lanes upper_bytes;  ///< Of their upper bytes alone, which cannot overflow.

  NarrowSums plus(__m256i terms) const {
    return {add(wrapped, Lanes(terms)), add(upper_bytes, Lanes(_mm256_srai_epi16(terms, 8)))};
  }

  /// Adds each two neighbours, in 32 bits.
  __m256i widened() const {
    const auto upper = __m256i(upper_bytes);
    const __m256i lower = _mm256_sub_epi16(__m256i(wrapped), _mm256_slli_epi16(upper, 8));
    return _mm256_add_epi32(_mm256_madd_epi16(upper, _mm256_set1_epi16(256)),
                            _mm256_madd_epi16(lower, _mm256_set1_epi16(1)));
  }
};
static_assert(group_inputs / 4 <= 128);

struct Ints {
  NarrowSums low, high;
  std::int32_t offset;
};

inline Ints start_dots(std::int32_t offset) {
  const auto zero = NarrowSums::Lanes(_mm256_setzero_si256());
  return {{zero, zero}, {zero, zero}, offset};
}
inline Vec to_floats(const Ints& a) {
  const __m256i offset = _mm256_set1_epi32(a.offset);
  return {_mm256_cvtepi32_ps(_mm256_add_epi32(a.low.widened(), offset)),
          _mm256_cvtepi32_ps(_mm256_add_epi32(a.high.widened(), offset))};
}

inline Ints dot4(const Ints& sums, Bytes weights, std::int32_t inputs) {
  const __m256i four = _mm256_set1_epi32(inputs);
  return {sums.low.plus(_mm256_maddubs_epi16(weights.low, four)),
          sums.high.plus(_mm256_maddubs_epi16(weights.high, four)), sums.offset};
}

}  // namespace gpt2::kernels::GPT2_ISA
