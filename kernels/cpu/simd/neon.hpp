// Primitives for 64-bit Arm with the dot-product instructions. portable.hpp says what each means.
#pragma once

#include <arm_neon.h>

#include <cstdint>

namespace gpt2::kernels::neon {

constexpr const char* isa_name = "neon";
// Estimates: half of AVX2's, for registers half as wide.
constexpr int int8_rate = 35'000;
constexpr int float_rate = 15'000;

// A vector takes four of the 32 registers. 16 sums keep four pipelines busy, and leave room for
// the weights of a tile that is one row high.
constexpr int float_sums = 4;
constexpr int float_tile_rows = 4;
constexpr int int8_sums = 4;
constexpr int int8_tile_rows = 4;

template <class Register>
struct Quarters {
  Register q0, q1, q2, q3;
};
using Vec = Quarters<float32x4_t>;
using Ints = Quarters<int32x4_t>;
using Bytes = Quarters<uint8x16_t>;
using Mask = Quarters<uint32x4_t>;

/// Calls `function` on the first quarters of all arguments, then on the second, and so on.
template <class Result = Vec, class Function, class... Arguments>
[[gnu::always_inline]] inline Result each(Function function, Arguments... arguments) {
  return {function(arguments.q0...), function(arguments.q1...), function(arguments.q2...),
          function(arguments.q3...)};
}

inline Vec splat(float value) {
  return each([=] { return vdupq_n_f32(value); });
}
inline Vec load(const float* from) {
  return {vld1q_f32(from), vld1q_f32(from + 4), vld1q_f32(from + 8), vld1q_f32(from + 12)};
}
inline Vec load(const std::uint16_t* from) {
  const float16x8_t low = vreinterpretq_f16_u16(vld1q_u16(from));
  const float16x8_t high = vreinterpretq_f16_u16(vld1q_u16(from + 8));
  return {vcvt_f32_f16(vget_low_f16(low)), vcvt_high_f32_f16(low), vcvt_f32_f16(vget_low_f16(high)),
          vcvt_high_f32_f16(high)};
}
inline void store(float* to, Vec a) {
  vst1q_f32(to, a.q0);
  vst1q_f32(to + 4, a.q1);
  vst1q_f32(to + 8, a.q2);
  vst1q_f32(to + 12, a.q3);
}
inline void store(std::uint16_t* to, Vec a) {
  vst1q_u16(to, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(a.q0), a.q1)));
  vst1q_u16(to + 8, vreinterpretq_u16_f16(vcvt_high_f16_f32(vcvt_f16_f32(a.q2), a.q3)));
}
inline void store(std::int8_t* to, Vec a) {
  const Ints whole = each<Ints>([](float32x4_t x) { return vcvtq_s32_f32(x); }, a);
  const int16x8_t low = vmovn_high_s32(vmovn_s32(whole.q0), whole.q1);
  const int16x8_t high = vmovn_high_s32(vmovn_s32(whole.q2), whole.q3);
  vst1q_s8(to, vmovn_high_s16(vmovn_s16(low), high));
}
inline void prefetch(const void* address) { __builtin_prefetch(address); }

inline Mask operator<(Vec a, Vec b) {
  return each<Mask>([](auto x, auto y) { return vcltq_f32(x, y); }, a, b);
}
inline bool any(Mask mask) {
  return vmaxvq_u32(vorrq_u32(vorrq_u32(mask.q0, mask.q1), vorrq_u32(mask.q2, mask.q3))) != 0;
}
inline Vec select(Mask mask, Vec a, Vec b) {
  return each([](auto set, auto x, auto y) { return vbslq_f32(set, x, y); }, mask, a, b);
}

inline Vec operator+(Vec a, Vec b) {
  return each([](auto x, auto y) { return vaddq_f32(x, y); }, a, b);
}
inline Vec operator-(Vec a, Vec b) {
  return each([](auto x, auto y) { return vsubq_f32(x, y); }, a, b);
}
inline Vec operator*(Vec a, Vec b) {
  return each([](auto x, auto y) { return vmulq_f32(x, y); }, a, b);
}
inline Vec operator/(Vec a, Vec b) {
  return each([](auto x, auto y) { return vdivq_f32(x, y); }, a, b);
}
inline Vec fma(Vec a, Vec b, Vec c) {
  return each([](auto x, auto y, auto sum) { return vfmaq_f32(sum, x, y); }, a, b, c);
}
// Arm's own maximum and minimum treat NaN and the sign of zero differently.
inline Vec max(Vec a, Vec b) { return select(b < a, a, b); }
inline Vec min(Vec a, Vec b) { return select(a < b, a, b); }
inline Vec abs(Vec a) {
  return each([](auto x) { return vabsq_f32(x); }, a);
}
inline Vec bits_to_exponent(Vec a) {
  return each(
      [](float32x4_t x) {
        return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(x), 23));
      },
      a);
}
inline float square_root(float a) { return vget_lane_f32(vsqrt_f32(vdup_n_f32(a)), 0); }

inline float first_lane(Vec a) { return vgetq_lane_f32(a.q0, 0); }
template <int Distance>
Vec exchange(Vec a) {
  if constexpr (Distance == 1) return each([](float32x4_t x) { return vrev64q_f32(x); }, a);
  if constexpr (Distance == 2) return each([](float32x4_t x) { return vextq_f32(x, x, 2); }, a);
  if constexpr (Distance == 4) return {a.q1, a.q0, a.q3, a.q2};
  if constexpr (Distance == 8) return {a.q2, a.q3, a.q0, a.q1};
}

// SDOT wants both sides signed. So the weights lose their 128 in `dot4`, and the sums need no
// offset to cancel it.
inline Ints start_dots(std::int32_t /*offset*/) {
  return each<Ints>([] { return vdupq_n_s32(0); });
}
inline Vec to_floats(Ints a) {
  return each([](auto x) { return vcvtq_f32_s32(x); }, a);
}
inline Bytes load_bytes(const std::uint8_t* from) {
  return {vld1q_u8(from), vld1q_u8(from + 16), vld1q_u8(from + 32), vld1q_u8(from + 48)};
}
inline Bytes load_bytes(const std::uint8_t* const (&quarters)[4], std::size_t offset) {
  const auto at = [&](int i) { return vld1q_u8(quarters[i] + offset); };
  return {at(0), at(1), at(2), at(3)};
}
inline void store(std::uint8_t* to, Bytes a) {
  vst1q_u8(to, a.q0);
  vst1q_u8(to + 16, a.q1);
  vst1q_u8(to + 32, a.q2);
  vst1q_u8(to + 48, a.q3);
}
inline Bytes blend_nibbles(Bytes upper, Bytes lower) {
  return each<Bytes>([](auto x, auto y) { return vbslq_u8(vdupq_n_u8(0xF0), x, y); }, upper, lower);
}
inline Bytes nibbles_up(Bytes a) {
  return each<Bytes>([](uint8x16_t x) { return vshlq_n_u8(x, 4); }, a);
}
inline Bytes nibbles_down(Bytes a) {
  return each<Bytes>([](uint8x16_t x) { return vshrq_n_u8(x, 4); }, a);
}
inline Ints dot4(Ints sums, Bytes weights, std::int32_t inputs) {
  const int8x16_t four = vreinterpretq_s8_s32(vdupq_n_s32(inputs));
  const auto dot = [four](int32x4_t sum, uint8x16_t w) {
    return vdotq_s32(sum, vreinterpretq_s8_u8(veorq_u8(w, vdupq_n_u8(128))), four);
  };
  return each<Ints>(dot, sums, weights);
}

}  // namespace gpt2::kernels::neon
