// What this processor can do, and the hints that it takes.
#pragma once

#if defined(__x86_64__) || defined(_M_X64)
#define GPT2_X86_64
#include <emmintrin.h>
#elif defined(__aarch64__) && !defined(_WIN32)
#define GPT2_ARM_64
#endif

namespace gpt2 {

/// A wide register counts only if the system saves it too.
struct Processor {
  bool crc32 = false;               ///< x86's, from SSE 4.2.
  bool carryless_multiply = false;  ///< x86's PCLMULQDQ.
  bool avx2 = false;                ///< With FMA and F16C.
  bool avx_vnni = false;            ///< With AVX2.
  bool avx512_vnni = false;         ///< With AVX2, and AVX-512 F, BW, DQ and VL.
  bool early_zen = false;           ///< AMD's Zen, Zen+ or Zen 2.
  bool dot_product = false;         ///< Arm's SDOT.
};

const Processor& processor() noexcept;

/// Starts to bring a line into the second-level cache.
inline void prefetch_for_later([[maybe_unused]] const void* address) {
#if defined(__GNUC__)
  __builtin_prefetch(address, 0, 2);
#elif defined(GPT2_X86_64)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T1);
#endif
}

/// For the body of a loop that waits.
inline void spin_once() {
#if defined(GPT2_X86_64)
  _mm_pause();
#elif defined(GPT2_ARM_64)
  asm volatile("yield");
#endif
}

}  // namespace gpt2
