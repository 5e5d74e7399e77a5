// The toolkit converts halves bit by bit on the host. Where the CPU can, it does so instead.
#pragma once

#include <cuda_fp16.h>

#ifdef __F16C__
#include <immintrin.h>

namespace gpt2::emulator {

inline float widen(__half value) { return _cvtsh_ss(__half_raw(value).x); }

inline float2 widen_pair(const __half2& pair) { return {widen(pair.x), widen(pair.y)}; }

inline __half narrow(float value) {
  const __m128i halves = _mm_cvtps_ph(_mm_set_ss(value), _MM_FROUND_TO_NEAREST_INT);
  return __half_raw{static_cast<unsigned short>(_mm_cvtsi128_si32(halves))};
}

inline __half2 narrow_pair(float low, float high) { return {narrow(low), narrow(high)}; }

}  // namespace gpt2::emulator

// NOLINTBEGIN(readability-identifier-naming)
#define __half2float ::gpt2::emulator::widen
#define __half22float2 ::gpt2::emulator::widen_pair
#define __float2half_rn ::gpt2::emulator::narrow
#define __floats2half2_rn ::gpt2::emulator::narrow_pair
// NOLINTEND(readability-identifier-naming)
#endif
