#pragma once

#include <cfenv>
#include <cstdint>

#include "base/processor.hpp"

namespace gpt2::test {

/// A mode as a game might set it: rounding toward zero, and subnormals flushed.
class GameFloats {
 public:
  GameFloats() {
    std::fegetenv(&before_);
    std::fesetround(FE_TOWARDZERO);
    set_control(control() | flush_bits);
  }
  GameFloats(const GameFloats&) = delete;
  GameFloats& operator=(const GameFloats&) = delete;
  ~GameFloats() { std::fesetenv(&before_); }

  static bool is_set() {
    return (control() & flush_bits) == flush_bits && std::fegetround() == FE_TOWARDZERO;
  }

 private:
#if defined(GPT2_X86_64)
  static constexpr unsigned flush_bits = 0x8040;
  static unsigned control() { return _mm_getcsr(); }
  static void set_control(unsigned bits) { _mm_setcsr(bits); }
#elif defined(GPT2_ARM_64)
  static constexpr std::uint64_t flush_bits = 1U << 24U;
  static std::uint64_t control() {
    std::uint64_t bits = 0;
    asm volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
  }
  static void set_control(std::uint64_t bits) { asm volatile("msr fpcr, %0" : : "r"(bits)); }
#else
  static constexpr unsigned flush_bits = 0;
  static unsigned control() { return 0; }
  static void set_control(unsigned /*bits*/) {}
#endif

  std::fenv_t before_{};
};

}  // namespace gpt2::test
