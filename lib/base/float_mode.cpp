#include "base/float_mode.hpp"

#include "base/processor.hpp"

#ifdef GPT2_X86_64
#include <xmmintrin.h>
#endif

namespace gpt2 {

void StandardFloats::enter() noexcept {
#ifdef GPT2_X86_64
  host_sse_ = _mm_getcsr();
#endif
  std::fegetenv(&host_);
  std::fesetenv(FE_DFL_ENV);
  // Not every C library's default environment clears flush-to-zero, or Arm's other f16 format.
#if defined(GPT2_X86_64)
  _mm_setcsr(_MM_MASK_MASK);
#elif defined(GPT2_ARM_64)
  asm volatile("msr fpcr, xzr");
#endif
}

void StandardFloats::leave() noexcept {
  std::fesetenv(&host_);
#ifdef GPT2_X86_64
  _mm_setcsr(host_sse_);
#else
  static_cast<void>(host_sse_);
#endif
}

}  // namespace gpt2
