// Primitives for AVX-512 with VNNI. portable.hpp says what each one means.
#pragma once

// g++ 12 takes the "undefined" vectors inside its own intrinsics for mistakes.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop

#include <cstdint>

#include "kernels/cpu/kernels.hpp"

namespace gpt2::kernels::avx512 {

constexpr const char* isa_name = "avx512";
constexpr int int8_rate = 200'000;
constexpr int float_rate = 50'000;

// 6 rows by 4 vectors: 24 sums, 4 weights and an input take 29 of the 32 registers.
constexpr int float_sums = 24;
constexpr int float_tile_rows = 6;
constexpr int int8_sums = 24;
constexpr int int8_tile_rows = 6;

struct Vec {
  __m512 all;
};
struct Ints {
#if defined(__GNUC__) || defined(__clang__)
  // As __m512i, a vector of 64-bit lanes, g++ would copy each sum at every step.
  using Lanes = std::int32_t __attribute__((vector_size(64)));
#else
  using Lanes = __m512i;
#endif
  Lanes all;
};
using Bytes = __m512i;
using Mask = __mmask16;

inline Vec splat(float value) { return {_mm512_set1_ps(value)}; }
inline Vec load(const float* from) { return {_mm512_loadu_ps(from)}; }
inline Vec load(const std::uint16_t* from) {
  return {_mm512_cvtph_ps(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)))};
}
inline void store(float* to, Vec a) { _mm512_storeu_ps(to, a.all); }
inline void store(std::uint16_t* to, Vec a) {
  _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                      _mm512_cvtps_ph(a.all, _MM_FROUND_TO_NEAREST_INT));
}
inline void store(std::int8_t* to, Vec a) {
  _mm_storeu_si128(reinterpret_cast<__m128i*>(to), _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(a.all)));
}
inline void prefetch(const void* address) {
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T1);
}

inline Vec operator+(Vec a, Vec b) { return {_mm512_add_ps(a.all, b.all)}; }
inline Vec operator-(Vec a, Vec b) { return {_mm512_sub_ps(a.all, b.all)}; }
inline Vec operator*(Vec a, Vec b) { return {_mm512_mul_ps(a.all, b.all)}; }
inline Vec operator/(Vec a, Vec b) { return {_mm512_div_ps(a.all, b.all)}; }
inline Vec fma(Vec a, Vec b, Vec c) { return {_mm512_fmadd_ps(a.all, b.all, c.all)}; }
inline Vec max(Vec a, Vec b) { return {_mm512_max_ps(a.all, b.all)}; }
inline Vec min(Vec a, Vec b) { return {_mm512_min_ps(a.all, b.all)}; }
inline Vec abs(Vec a) { return {_mm512_abs_ps(a.all)}; }
inline Vec bits_to_exponent(Vec a) {
  return {_mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a.all), 23))};
}
inline float square_root(float a) { return _mm_cvtss_f32(_mm_sqrt_ss(_mm_set_ss(a))); }

inline float first_lane(Vec a) { return _mm512_cvtss_f32(a.all); }
template <int Distance>
Vec exchange(Vec a) {
  if constexpr (Distance == 1) return {_mm512_permute_ps(a.all, 0xB1)};
  if constexpr (Distance == 2) return {_mm512_permute_ps(a.all, 0x4E)};
  if constexpr (Distance == 4) return {_mm512_shuffle_f32x4(a.all, a.all, 0xB1)};
  if constexpr (Distance == 8) return {_mm512_shuffle_f32x4(a.all, a.all, 0x4E)};
}

inline Mask operator<(Vec a, Vec b) { return _mm512_cmp_ps_mask(a.all, b.all, _CMP_LT_OQ); }
inline bool any(Mask mask) { return mask != 0; }
inline Vec select(Mask mask, Vec a, Vec b) { return {_mm512_mask_blend_ps(mask, b.all, a.all)}; }

inline Ints start_dots(std::int32_t offset) { return {Ints::Lanes(_mm512_set1_epi32(offset))}; }
inline Vec to_floats(Ints a) { return {_mm512_cvtepi32_ps(__m512i(a.all))}; }
inline Bytes load_bytes(const std::uint8_t* from) { return _mm512_loadu_si512(from); }
/// In two halves. Zen 5 then draws about 5% more from memory.
inline Bytes load_bytes(const std::uint8_t* from, Streamed /*unused*/) {
  const auto* halves = reinterpret_cast<const __m256i*>(from);
  __m256i low = _mm256_loadu_si256(halves);
#ifdef __GNUC__
  asm("" : "+v"(low));  // Or the compiler would join the two loads.
#endif
  return _mm512_inserti64x4(_mm512_castsi256_si512(low), _mm256_loadu_si256(halves + 1), 1);
}
inline Bytes load_bytes(const std::uint8_t* const (&quarters)[4], std::size_t offset) {
  const auto at = [&](int i) {
    return _mm_loadu_si128(reinterpret_cast<const __m128i*>(quarters[i] + offset));
  };
  const __m512i half = _mm512_inserti32x4(_mm512_castsi128_si512(at(0)), at(1), 1);
  return _mm512_inserti32x4(_mm512_inserti32x4(half, at(2), 2), at(3), 3);
}
inline void store(std::uint8_t* to, Bytes a) { _mm512_storeu_si512(to, a); }
inline Bytes blend_nibbles(Bytes upper, Bytes lower) {
  return _mm512_ternarylogic_epi32(upper, lower, _mm512_set1_epi8(0x0F), 0xD8);  // c ? b : a
}
inline Bytes nibbles_up(Bytes a) { return _mm512_slli_epi16(a, 4); }
inline Bytes nibbles_down(Bytes a) { return _mm512_srli_epi16(a, 4); }
inline Ints dot4(Ints sums, Bytes weights, std::int32_t inputs) {
  return {Ints::Lanes(_mm512_dpbusd_epi32(__m512i(sums.all), weights, _mm512_set1_epi32(inputs)))};
}

}  // namespace gpt2::kernels::avx512
