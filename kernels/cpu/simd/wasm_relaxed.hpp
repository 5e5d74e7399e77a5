// Primitives for WebAssembly's relaxed SIMD. Its multiply-add may round twice, and its dot product
// reads the second operand as unsigned on x86, but as signed on Arm. So these are built once for
// each reading, and serve only where the same build of wasm_probe.cpp finds them exact.
#pragma once

#include "kernels/cpu/simd/wasm_common.hpp"

namespace gpt2::kernels::GPT2_ISA {

constexpr const char* isa_name = "relaxed-simd";
// Low enough that the head is not split. Without prefetching, its scattered reads cost more than
// they save.
constexpr int int8_rate = 30'000;
constexpr int float_rate = 10'000;

// Four rows share the cost of widening f16.
constexpr int float_sums = 4;
constexpr int float_tile_rows = 4;

inline Vec fma(Vec a, Vec b, Vec c) { return each(wasm_f32x4_relaxed_madd, a, b, c); }

// As in neon.hpp, signed weights lose their 128 in `dot4`, and need no offset to cancel it.
constexpr bool signed_weights = GPT2_SIGNED_WEIGHTS;

inline Ints start_dots(std::int32_t offset) {
  return each<Ints>([=] { return wasm_i32x4_splat(signed_weights ? 0 : offset); });
}
inline Ints dot4(Ints sums, Bytes weights, std::int32_t inputs) {
  const v128_t four = wasm_i32x4_splat(inputs);
  return each<Ints>(
      [four](v128_t sum, v128_t bytes) {
        return wasm_i32x4_relaxed_dot_i8x16_i7x16_add(
            four, bytes ^ wasm_u8x16_splat(signed_weights ? 128 : 0), sum);
      },
      sums, weights);
}

}  // namespace gpt2::kernels::GPT2_ISA
