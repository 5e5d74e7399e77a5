// Primitives for WebAssembly's plain SIMD, which has neither a fused multiply-add nor an int8 dot
// product. Each of its instructions gives the same bits on every machine.
#pragma once

#include "kernels/cpu/simd/scalar.hpp"
#include "kernels/cpu/simd/wasm_common.hpp"

namespace gpt2::kernels::GPT2_ISA {

constexpr const char* isa_name = "simd";
constexpr int int8_rate = 25'000;
constexpr int float_rate = 1'500;

// `fma` is long, so larger tiles would add to the download and gain nothing.
constexpr int float_sums = 2;
constexpr int float_tile_rows = 2;

[[gnu::noinline]] inline v128_t exact_fma(v128_t a, v128_t b, v128_t c) {
  const auto lane = [=](int i) {
    return portable::exact_fma(__f32x4(a)[i], __f32x4(b)[i], __f32x4(c)[i]);
  };
  return wasm_f32x4_make(lane(0), lane(1), lane(2), lane(3));
}

/// Sums in doubles. `may_round_twice` of scalar.hpp says which few sums must then be done again.
[[gnu::always_inline]] inline v128_t fused(v128_t a, v128_t b, v128_t c) {
  const auto wide = [](v128_t x, v128_t y, v128_t z) {
    const auto promote = wasm_f64x2_promote_low_f32x4;
    return wasm_f64x2_add(wasm_f64x2_mul(promote(x), promote(y)), promote(z));
  };
  const auto upper = [](v128_t x) { return wasm_i32x4_shuffle(x, x, 2, 3, 2, 3); };
  const v128_t low = wide(a, b, c);
  const v128_t high = wide(upper(a), upper(b), upper(c));
  const v128_t sum = wasm_i64x2_shuffle(wasm_f32x4_demote_f64x2_zero(low),
                                        wasm_f32x4_demote_f64x2_zero(high), 0, 2);
  const v128_t dropped = wasm_i32x4_shl(wasm_i32x4_shuffle(low, high, 0, 2, 4, 6), 3);
  const v128_t halfway = wasm_i32x4_eq(dropped, wasm_i32x4_splat(INT32_MIN));
  // Without its sign, and with zero wrapped around to the top.
  const v128_t size = wasm_i32x4_add(wasm_i32x4_add(sum, sum), wasm_i32x4_splat(INT32_MAX));
  const v128_t subnormal = wasm_i32x4_lt(size, wasm_i32x4_splat(INT32_MIN + (1 << 24)));
  if (wasm_v128_any_true(halfway | subnormal)) [[unlikely]]
    return exact_fma(a, b, c);
  return sum;
}

[[gnu::always_inline]] inline Vec fma(Vec a, Vec b, Vec c) { return each(fused, a, b, c); }

inline Ints start_dots(std::int32_t offset) {
  return each<Ints>([=] { return wasm_i32x4_splat(offset); });
}

/// Two dot products of 16-bit numbers: of the even bytes, and of the odd ones.
inline Ints dot4(Ints sums, Bytes weights, std::int32_t inputs) {
  const v128_t four = wasm_i32x4_splat(inputs);
  const v128_t even = wasm_i16x8_shr(wasm_i16x8_shl(four, 8), 8);
  const v128_t odd = wasm_i16x8_shr(four, 8);
  return each<Ints>(
      [=](v128_t sum, v128_t bytes) {
        return sum + wasm_i32x4_dot_i16x8(bytes & 0x00FF00FF, even) +
               wasm_i32x4_dot_i16x8(wasm_u16x8_shr(bytes, 8), odd);
      },
      sums, weights);
}

}  // namespace gpt2::kernels::GPT2_ISA
