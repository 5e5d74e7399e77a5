// The primitives that wasm.hpp and wasm_relaxed.hpp share: all but the multiply-add and the int8
// dot product. portable.hpp says what each one means.
#pragma once

#include <wasm_simd128.h>

#include <cstddef>
#include <cstdint>

namespace gpt2::kernels::GPT2_ISA {

// The sums of such a tile overflow x86's 16 registers. In return, a single row reads four streams
// of weights at once, which draws a quarter more from memory than two.
constexpr int int8_sums = 4;
constexpr int int8_tile_rows = 4;

/// Four registers. `Lane` only keeps the types apart.
template <class Lane>
struct Quarters {
  v128_t q0, q1, q2, q3;
};
using Vec = Quarters<float>;
using Ints = Quarters<std::int32_t>;
using Bytes = Quarters<std::uint8_t>;
using Mask = Quarters<bool>;

/// Calls `function` on the first quarters of all arguments, then on the second, and so on.
template <class Result = Vec, class Function, class... Arguments>
[[gnu::always_inline]] inline Result each(Function function, Arguments... arguments) {
  return {function(arguments.q0...), function(arguments.q1...), function(arguments.q2...),
          function(arguments.q3...)};
}

template <class Lane>
Quarters<Lane> load_quarters(const Lane* from) {
  constexpr int step = sizeof(v128_t) / sizeof(Lane);
  return {wasm_v128_load(from), wasm_v128_load(from + step), wasm_v128_load(from + 2 * step),
          wasm_v128_load(from + 3 * step)};
}

template <class Lane>
void store_quarters(Lane* to, Quarters<Lane> a) {
  constexpr int step = sizeof(v128_t) / sizeof(Lane);
  wasm_v128_store(to, a.q0);
  wasm_v128_store(to + step, a.q1);
  wasm_v128_store(to + 2 * step, a.q2);
  wasm_v128_store(to + 3 * step, a.q3);
}

/// Builds the upper and lower 16 bits of eight floats, and then corrects their exponents' bias.
inline void widen_halves(v128_t halves, v128_t& first, v128_t& second) {
  const v128_t exponent = wasm_i16x8_splat(0x7C00);
  const v128_t not_finite = wasm_i16x8_eq(halves & exponent, exponent);
  const v128_t upper =
      (wasm_i16x8_shr(halves, 3) & wasm_u16x8_splat(0x8FFF)) | (not_finite & exponent);
  const v128_t lower = wasm_i16x8_shl(halves, 13);
  const v128_t bias = wasm_f32x4_splat(0x1p112F);
  first = wasm_f32x4_mul(wasm_i16x8_shuffle(lower, upper, 0, 8, 1, 9, 2, 10, 3, 11), bias);
  second = wasm_f32x4_mul(wasm_i16x8_shuffle(lower, upper, 4, 12, 5, 13, 6, 14, 7, 15), bias);
}

/// `to_half` of scalar.hpp, in each 32-bit lane.
inline v128_t narrow_floats(v128_t floats) {
  const v128_t rest = wasm_f32x4_abs(floats);
  const auto below = [rest](std::int32_t bits) {
    return wasm_i32x4_lt(rest, wasm_i32x4_splat(bits));
  };
  const v128_t odd = (rest >> 13) & 1;
  const v128_t normal = (rest - (112 << 23) + 0xFFF + odd) >> 13;
  const v128_t subnormal = wasm_f32x4_add(rest, wasm_f32x4_splat(0.5F)) & 0x7FF;
  const v128_t finite = wasm_v128_bitselect(subnormal, normal, below(0x38800000));
  const v128_t not_finite = 0x7E00 ^ (below(0x7F800001) & 0x200);
  return wasm_v128_bitselect(finite, not_finite, below(0x47800000)) | ((floats >> 16) & 0x8000);
}

inline Vec splat(float value) {
  return each([=] { return wasm_f32x4_splat(value); });
}
inline Vec load(const float* from) { return load_quarters(from); }
inline Vec load(const std::uint16_t* from) {
  Vec floats;
  widen_halves(wasm_v128_load(from), floats.q0, floats.q1);
  widen_halves(wasm_v128_load(from + 8), floats.q2, floats.q3);
  return floats;
}
inline void store(float* to, Vec a) { store_quarters(to, a); }
inline void store(std::uint16_t* to, Vec a) {
  const Ints halves = each<Ints>(narrow_floats, a);
  wasm_v128_store(to, wasm_u16x8_narrow_i32x4(halves.q0, halves.q1));
  wasm_v128_store(to + 8, wasm_u16x8_narrow_i32x4(halves.q2, halves.q3));
}
inline void store(std::int8_t* to, Vec a) {
  const Ints whole = each<Ints>(wasm_i32x4_trunc_sat_f32x4, a);
  wasm_v128_store(to, wasm_i8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(whole.q0, whole.q1),
                                              wasm_i16x8_narrow_i32x4(whole.q2, whole.q3)));
}
/// WebAssembly has no such hint.
inline void prefetch(const void* /*address*/) {}

inline Vec operator+(Vec a, Vec b) { return each(wasm_f32x4_add, a, b); }
inline Vec operator-(Vec a, Vec b) { return each(wasm_f32x4_sub, a, b); }
inline Vec operator*(Vec a, Vec b) { return each(wasm_f32x4_mul, a, b); }
inline Vec operator/(Vec a, Vec b) { return each(wasm_f32x4_div, a, b); }
// These two give their first operand if either is NaN.
inline Vec max(Vec a, Vec b) { return each(wasm_f32x4_pmax, b, a); }
inline Vec min(Vec a, Vec b) { return each(wasm_f32x4_pmin, b, a); }
inline Vec abs(Vec a) { return each(wasm_f32x4_abs, a); }
inline Vec bits_to_exponent(Vec a) {
  return each([](v128_t x) { return wasm_i32x4_shl(x, 23); }, a);
}
inline float square_root(float a) { return __builtin_sqrtf(a); }

inline float first_lane(Vec a) { return wasm_f32x4_extract_lane(a.q0, 0); }
template <int Distance>
Vec exchange(Vec a) {
  if constexpr (Distance == 8) {
    return {a.q2, a.q3, a.q0, a.q1};
  } else if constexpr (Distance == 4) {
    return {a.q1, a.q0, a.q3, a.q2};
  } else {
    constexpr int d = Distance;
    return each([](v128_t x) { return wasm_i32x4_shuffle(x, x, d, 1 ^ d, 2 ^ d, 3 ^ d); }, a);
  }
}

inline Mask operator<(Vec a, Vec b) { return each<Mask>(wasm_f32x4_lt, a, b); }
inline bool any(Mask mask) { return wasm_v128_any_true(mask.q0 | mask.q1 | mask.q2 | mask.q3); }
inline Vec select(Mask mask, Vec a, Vec b) { return each(wasm_v128_bitselect, a, b, mask); }

inline Vec to_floats(Ints a) { return each(wasm_f32x4_convert_i32x4, a); }
inline Bytes load_bytes(const std::uint8_t* from) { return load_quarters(from); }
inline Bytes load_bytes(const std::uint8_t* const (&quarters)[4], std::size_t offset) {
  const auto at = [&](int i) { return wasm_v128_load(quarters[i] + offset); };
  return {at(0), at(1), at(2), at(3)};
}
inline void store(std::uint8_t* to, Bytes a) { store_quarters(to, a); }
inline Bytes blend_nibbles(Bytes upper, Bytes lower) {
  const auto blend = [](v128_t x, v128_t y) {
    return wasm_v128_bitselect(x, y, wasm_u8x16_splat(0xF0));
  };
  return each<Bytes>(blend, upper, lower);
}
// x86 cannot shift single bytes.
inline Bytes nibbles_up(Bytes a) {
  return each<Bytes>([](v128_t x) { return wasm_i16x8_shl(x, 4); }, a);
}
inline Bytes nibbles_down(Bytes a) {
  return each<Bytes>([](v128_t x) { return wasm_u16x8_shr(x, 4); }, a);
}

}  // namespace gpt2::kernels::GPT2_ISA
