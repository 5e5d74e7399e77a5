// The primitives in plain C++. They define the arithmetic: every other set gives these bits.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd/scalar.hpp"

#define GPT2_VECTORS_IN_MEMORY

namespace gpt2::kernels::portable {

constexpr const char* isa_name = "portable";
constexpr int int8_rate = 4'000;
constexpr int float_rate = 700;

/// How many vectors of sums a tile may hold, and over how many rows.
constexpr int float_sums = 2;
constexpr int float_tile_rows = 2;
constexpr int int8_sums = 2;
constexpr int int8_tile_rows = 2;

template <class T, int Count = lanes>
struct Lanes {
  T lane[Count];
};
using Vec = Lanes<float>;
using Ints = Lanes<std::int32_t>;
using Bytes = Lanes<std::uint8_t, 4 * lanes>;
using Mask = Lanes<bool>;

template <class Function>
auto each(Function function) {
  Lanes<decltype(function(0))> result;
  for (int i = 0; i < lanes; ++i) result.lane[i] = function(i);
  return result;
}

inline Vec splat(float value) {
  return each([=](int) { return value; });
}
inline Vec load(const float* from) {
  return each([=](int i) { return from[i]; });
}
/// From f16.
inline Vec load(const std::uint16_t* from) {
  return each([=](int i) { return from_half(from[i]); });
}
inline void store(float* to, const Vec& a) { std::memcpy(to, a.lane, sizeof a); }
/// To f16, rounding to nearest even.
inline void store(std::uint16_t* to, const Vec& a) {
  for (int i = 0; i < lanes; ++i) to[i] = to_half(a.lane[i]);
}
/// Whole numbers within ±127. NaN gives any byte.
inline void store(std::int8_t* to, const Vec& a) {
  for (int i = 0; i < lanes; ++i) to[i] = std::int8_t(a.lane[i] > -128 ? a.lane[i] : 0);
}
/// A hint. On x86 it fills the second-level cache, which can wait for more lines than the first.
inline void prefetch(const void* /*address*/) {}

inline Vec operator+(const Vec& a, const Vec& b) {
  return each([&](int i) { return a.lane[i] + b.lane[i]; });
}
inline Vec operator-(const Vec& a, const Vec& b) {
  return each([&](int i) { return a.lane[i] - b.lane[i]; });
}
inline Vec operator*(const Vec& a, const Vec& b) {
  return each([&](int i) { return a.lane[i] * b.lane[i]; });
}
inline Vec operator/(const Vec& a, const Vec& b) {
  return each([&](int i) { return a.lane[i] / b.lane[i]; });
}
/// a * b + c, rounded once.
inline Vec fma(const Vec& a, const Vec& b, const Vec& c) {
#if defined(__FP_FAST_FMAF) || defined(__ARM_FEATURE_FMA)
  return each([&](int i) { return __builtin_fmaf(a.lane[i], b.lane[i], c.lane[i]); });
#else
  const auto wide = each([&](int i) { return double(a.lane[i]) * b.lane[i] + c.lane[i]; });
  std::uint32_t doubts = 0;
  for (const double sum : wide.lane) doubts |= may_round_twice(sum);
  if (doubts == 0) return each([&](int i) { return float(wide.lane[i]); });
  return each([&](int i) { return exact_fma(a.lane[i], b.lane[i], c.lane[i]); });
#endif
}
/// `b` if either is NaN, as on x86. Likewise `min`.
inline Vec max(const Vec& a, const Vec& b) {
  return each([&](int i) { return a.lane[i] > b.lane[i] ? a.lane[i] : b.lane[i]; });
}
inline Vec min(const Vec& a, const Vec& b) {
  return each([&](int i) { return a.lane[i] < b.lane[i] ? a.lane[i] : b.lane[i]; });
}
inline Vec abs(const Vec& a) {
  return each([&](int i) { return std::fabs(a.lane[i]); });
}
/// Shifts the lowest bits of each lane into its exponent field.
inline Vec bits_to_exponent(const Vec& a) {
  return each(
      [&](int i) { return std::bit_cast<float>(std::bit_cast<std::uint32_t>(a.lane[i]) << 23U); });
}
inline float square_root(float a) { return std::sqrt(a); }

inline float first_lane(const Vec& a) { return a.lane[0]; }
/// Swaps each lane with the one whose index differs in the bit `Distance`.
template <int Distance>
Vec exchange(const Vec& a) {
  return each([&](int i) { return a.lane[i ^ Distance]; });
}

inline Mask operator<(const Vec& a, const Vec& b) {
  return each([&](int i) { return a.lane[i] < b.lane[i]; });
}
inline bool any(const Mask& mask) {
  bool found = false;
  for (const bool set : mask.lane) found |= set;
  return found;
}
inline Vec select(const Mask& mask, const Vec& a, const Vec& b) {
  return each([&](int i) { return mask.lane[i] ? a.lane[i] : b.lane[i]; });
}

/// The sums that `dot4` starts from. `offset` cancels the 128 that makes the weights unsigned.
inline Ints start_dots(std::int32_t offset) {
  return each([=](int) { return offset; });
}
inline Vec to_floats(const Ints& a) {
  return each([&](int i) { return float(a.lane[i]); });
}
inline Bytes load_bytes(const std::uint8_t* from) {
  Bytes bytes;
  std::memcpy(bytes.lane, from, sizeof bytes);
  return bytes;
}
/// 16 bytes from each of four places.
inline Bytes load_bytes(const std::uint8_t* const (&quarters)[4], std::size_t offset) {
  Bytes bytes;
  for (int i = 0; i < 4; ++i) std::memcpy(bytes.lane + 16 * i, quarters[i] + offset, 16);
  return bytes;
}
inline void store(std::uint8_t* to, const Bytes& a) { std::memcpy(to, a.lane, sizeof a); }
/// Bytes with the upper four bits of one vector's, and the lower four of the other's.
inline Bytes blend_nibbles(Bytes upper, const Bytes& lower) {
  for (int i = 0; i < 4 * lanes; ++i)
    upper.lane[i] = std::uint8_t((upper.lane[i] & 0xF0U) | (lower.lane[i] & 0x0FU));
  return upper;
}
/// Each moves four bits of every byte to its other half. The half that they leave may hold
/// anything.
inline Bytes nibbles_up(Bytes a) {
  for (std::uint8_t& byte : a.lane) byte = std::uint8_t(byte << 4U);
  return a;
}
inline Bytes nibbles_down(Bytes a) {
  for (std::uint8_t& byte : a.lane) byte >>= 4U;
  return a;
}
/// Adds to each lane its four unsigned weights times the four signed bytes of `inputs`. Each pair
/// of inputs sums to within ±128, so that AVX2's 16-bit step never saturates.
inline Ints dot4(const Ints& sums, const Bytes& weights, std::int32_t inputs) {
  const auto input = std::bit_cast<Lanes<std::int8_t, 4>>(inputs);
  return each([&](int i) {
    std::int32_t sum = sums.lane[i];
    for (int k = 0; k < 4; ++k) sum += weights.lane[4 * i + k] * input.lane[k];
    return sum;
  });
}

}  // namespace gpt2::kernels::portable
