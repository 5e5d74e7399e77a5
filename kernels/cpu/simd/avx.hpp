// The primitives that avx2.hpp, avx_vnni.hpp and zen2.hpp share: all but the int8 dot product. They
// take AVX2, FMA and F16C. portable.hpp says what each one means.
#pragma once

#include <immintrin.h>

#include <cstdint>

namespace gpt2::kernels::GPT2_ISA {

constexpr int float_rate = 30'000;

// A vector takes two of the 16 registers, and floats need 3 beside their sums.
constexpr int float_sums = 6;
constexpr int float_tile_rows = 6;

struct Vec {
  __m256 low, high;
};
struct Bytes {
  __m256i low, high;
};
struct Mask {
  __m256 low, high;
};

inline Vec splat(float value) { return {_mm256_set1_ps(value), _mm256_set1_ps(value)}; }
inline Vec load(const float* from) { return {_mm256_loadu_ps(from), _mm256_loadu_ps(from + 8)}; }
inline Vec load(const std::uint16_t* from) {
  const auto* halves = reinterpret_cast<const __m128i*>(from);
  return {_mm256_cvtph_ps(_mm_loadu_si128(halves)), _mm256_cvtph_ps(_mm_loadu_si128(halves + 1))};
}
inline void store(float* to, Vec a) {
  _mm256_storeu_ps(to, a.low);
  _mm256_storeu_ps(to + 8, a.high);
}
inline void store(std::uint16_t* to, Vec a) {
  auto* halves = reinterpret_cast<__m128i*>(to);
  _mm_storeu_si128(halves, _mm256_cvtps_ph(a.low, _MM_FROUND_TO_NEAREST_INT));
  _mm_storeu_si128(halves + 1, _mm256_cvtps_ph(a.high, _MM_FROUND_TO_NEAREST_INT));
}
inline void store(std::int8_t* to, Vec a) {
  const __m256i mixed = _mm256_packs_epi32(_mm256_cvtps_epi32(a.low), _mm256_cvtps_epi32(a.high));
  const __m256i words = _mm256_permute4x64_epi64(mixed, 0xD8);
  _mm_storeu_si128(
      reinterpret_cast<__m128i*>(to),
      _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1)));
}
inline void prefetch(const void* address) {
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T1);
}

inline Vec operator+(Vec a, Vec b) {
  return {_mm256_add_ps(a.low, b.low), _mm256_add_ps(a.high, b.high)};
}
inline Vec operator-(Vec a, Vec b) {
  return {_mm256_sub_ps(a.low, b.low), _mm256_sub_ps(a.high, b.high)};
}
inline Vec operator*(Vec a, Vec b) {
  return {_mm256_mul_ps(a.low, b.low), _mm256_mul_ps(a.high, b.high)};
}
inline Vec operator/(Vec a, Vec b) {
  return {_mm256_div_ps(a.low, b.low), _mm256_div_ps(a.high, b.high)};
}
inline Vec fma(Vec a, Vec b, Vec c) {
  return {_mm256_fmadd_ps(a.low, b.low, c.low), _mm256_fmadd_ps(a.high, b.high, c.high)};
}
inline Vec max(Vec a, Vec b) {
  return {_mm256_max_ps(a.low, b.low), _mm256_max_ps(a.high, b.high)};
}
inline Vec min(Vec a, Vec b) {
  return {_mm256_min_ps(a.low, b.low), _mm256_min_ps(a.high, b.high)};
}
inline Vec abs(Vec a) {
  const __m256 sign = _mm256_set1_ps(-0.0F);
  return {_mm256_andnot_ps(sign, a.low), _mm256_andnot_ps(sign, a.high)};
}
inline Vec bits_to_exponent(Vec a) {
  return {_mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a.low), 23)),
          _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a.high), 23))};
}
inline float square_root(float a) { return _mm_cvtss_f32(_mm_sqrt_ss(_mm_set_ss(a))); }

inline float first_lane(Vec a) { return _mm256_cvtss_f32(a.low); }
template <int Distance>
Vec exchange(Vec a) {
  if constexpr (Distance == 8) {
    return {a.high, a.low};
  } else if constexpr (Distance == 4) {
    return {_mm256_permute2f128_ps(a.low, a.low, 1), _mm256_permute2f128_ps(a.high, a.high, 1)};
  } else {
    constexpr int order = Distance == 1 ? 0xB1 : 0x4E;
    return {_mm256_permute_ps(a.low, order), _mm256_permute_ps(a.high, order)};
  }
}

inline Mask operator<(Vec a, Vec b) {
  return {_mm256_cmp_ps(a.low, b.low, _CMP_LT_OQ), _mm256_cmp_ps(a.high, b.high, _CMP_LT_OQ)};
}
inline bool any(Mask mask) { return _mm256_movemask_ps(_mm256_or_ps(mask.low, mask.high)) != 0; }
inline Vec select(Mask mask, Vec a, Vec b) {
  return {_mm256_blendv_ps(b.low, a.low, mask.low), _mm256_blendv_ps(b.high, a.high, mask.high)};
}

inline Bytes load_bytes(const std::uint8_t* from) {
  const auto* halves = reinterpret_cast<const __m256i*>(from);
  return {_mm256_loadu_si256(halves), _mm256_loadu_si256(halves + 1)};
}
inline Bytes load_bytes(const std::uint8_t* const (&quarters)[4], std::size_t offset) {
  const auto at = [&](int i) { return reinterpret_cast<const __m128i*>(quarters[i] + offset); };
  return {_mm256_loadu2_m128i(at(1), at(0)), _mm256_loadu2_m128i(at(3), at(2))};
}
inline void store(std::uint8_t* to, Bytes a) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), a.low);
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to) + 1, a.high);
}
inline Bytes blend_nibbles(Bytes upper, Bytes lower) {
  const __m256i mask = _mm256_set1_epi8(0x0F);
  const auto blend = [mask](__m256i a, __m256i b) {
    return _mm256_or_si256(_mm256_andnot_si256(mask, a), _mm256_and_si256(mask, b));
  };
  return {blend(upper.low, lower.low), blend(upper.high, lower.high)};
}
inline Bytes nibbles_up(Bytes a) {
  return {_mm256_slli_epi16(a.low, 4), _mm256_slli_epi16(a.high, 4)};
}
inline Bytes nibbles_down(Bytes a) {
  return {_mm256_srli_epi16(a.low, 4), _mm256_srli_epi16(a.high, 4)};
}

}  // namespace gpt2::kernels::GPT2_ISA
