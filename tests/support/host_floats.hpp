#pragma once

#include <cfenv>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace gpt2::test {

/// A mode as a game might set it: rounding toward zero, and on x86, subnormals flushed.
class GameFloats {
 public:
  GameFloats() {
    std::fegetenv(&before_);
    std::fesetround(FE_TOWARDZERO);
#ifdef __x86_64__
    _mm_setcsr(_mm_getcsr() | flush_bits);
#endif
  }
  GameFloats(const GameFloats&) = delete;
  GameFloats& operator=(const GameFloats&) = delete;
  ~GameFloats() { std::fesetenv(&before_); }

  static bool is_set() {
#ifdef __x86_64__
    if ((_mm_getcsr() & flush_bits) != flush_bits) return false;
#endif
    return std::fegetround() == FE_TOWARDZERO;
  }

 private:
  static constexpr unsigned flush_bits = 0x8040;
  std::fenv_t before_{};
};

}  // namespace gpt2::test
