// The primitives of the instruction set being built, and what follows from them.
//
// Nothing here or in the kernels calls the standard library's inline functions: the linker keeps
// one copy of each, and it might be the one that needs AVX.
#pragma once

#include <cstring>

#include "kernels/cpu/kernels.hpp"
#include GPT2_ISA_HEADER

#ifdef _MSC_VER
#define GPT2_ALWAYS_INLINE __forceinline
#define GPT2_NEVER_INLINE __declspec(noinline) inline
#else
#define GPT2_ALWAYS_INLINE [[gnu::always_inline]] inline
#define GPT2_NEVER_INLINE [[gnu::noinline]] inline
#endif

// These keep an array of vectors in registers. Without such registers they would only add code.
#ifdef GPT2_VECTORS_IN_MEMORY
#define GPT2_IN_REGISTERS GPT2_NEVER_INLINE
#define GPT2_UNROLLED _Pragma("GCC unroll 1")
#else
#define GPT2_IN_REGISTERS GPT2_ALWAYS_INLINE
#define GPT2_UNROLLED _Pragma("GCC unroll 16")
#endif

namespace gpt2::kernels::GPT2_ISA {

using Half = std::uint16_t;

constexpr float infinity = __builtin_huge_valf();

constexpr int smaller(int a, int b) { return a < b ? a : b; }
constexpr int round_up(int count, int step) { return (count + step - 1) / step * step; }

inline Vec zero() { return splat(0); }

inline Vec lane_numbers() {
  static constexpr float numbers[lanes] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load(numbers);
}

/// The first `count` lanes of `a`, then `rest`.
inline Vec keep_first(int count, Vec a, Vec rest) {
  return count >= lanes ? a : select(lane_numbers() < splat(float(count)), a, rest);
}

inline float sum_of(Vec a) {
  a = a + exchange<8>(a);
  a = a + exchange<4>(a);
  a = a + exchange<2>(a);
  return first_lane(a + exchange<1>(a));
}

inline float max_of(Vec a) {
  a = max(a, exchange<8>(a));
  a = max(a, exchange<4>(a));
  a = max(a, exchange<2>(a));
  return first_lane(max(a, exchange<1>(a)));
}

inline float max_of(const float* values, int count) {
  Vec highest = splat(-infinity);
  for (int i = 0; i < count; i += lanes) {
    highest = max(highest, keep_first(count - i, load(values + i), highest));
  }
  return max_of(highest);
}

/// The lanes whose index lacks the bit `Distance`.
template <int Distance>
Mask first_of_pairs() {
  return lane_numbers() < exchange<Distance>(lane_numbers());
}

/// Swaps lanes with vectors. It only moves bits, so the lanes may hold anything.
template <int Distance = lanes / 2>
GPT2_IN_REGISTERS void transpose(Vec (&square)[lanes]) {
  const Mask first = first_of_pairs<Distance>();
  GPT2_UNROLLED
  for (int i = 0; i < lanes; ++i) {
    if ((i & Distance) != 0) continue;
    const Vec a = square[i];
    const Vec b = square[i + Distance];
    square[i] = select(first, a, exchange<Distance>(b));
    square[i + Distance] = select(first, exchange<Distance>(a), b);
  }
  if constexpr (Distance > 1) transpose<Distance / 2>(square);
}

/// Keeps NaN.
inline Vec clamp(Vec a, float limit) { return min(splat(limit), max(splat(-limit), a)); }

/// From here up, floats are whole numbers, and their lowest bits count in ones.
constexpr float whole_numbers = 0x1.8p23F;

/// To nearest even, for magnitudes below 2^22.
inline Vec round(Vec a) { return (a + splat(whole_numbers)) - splat(whole_numbers); }

}  // namespace gpt2::kernels::GPT2_ISA
