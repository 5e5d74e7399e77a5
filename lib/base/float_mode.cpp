#include "base/float_mode.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace gpt2 {

void StandardFloats::enter() noexcept {
  std::fegetenv(&host_);
  std::fesetenv(FE_DFL_ENV);
#ifdef __x86_64__
  // Not every C library's default environment clears the flush-to-zero bits.
  _mm_setcsr(_MM_MASK_MASK);
#endif
}

void StandardFloats::leave() noexcept { std::fesetenv(&host_); }

}  // namespace gpt2
