#include "base/processor.hpp"

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

#if defined(GPT2_X86_64) && defined(_MSC_VER)
#include <intrin.h>
#elif defined(GPT2_X86_64)
#include <cpuid.h>
#elif defined(GPT2_ARM_64) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(GPT2_ARM_64) && defined(__linux__)
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif

namespace gpt2 {
namespace {

#ifdef GPT2_X86_64

struct Leaf {
  std::uint32_t eax, ebx, ecx, edx;
};

#ifdef _MSC_VER
Leaf cpuid(int number, int part = 0) {
  std::array<int, 4> words{};
  __cpuidex(words.data(), number, part);
  return std::bit_cast<Leaf>(words);
}

std::uint32_t saved_registers() { return static_cast<std::uint32_t>(_xgetbv(0)); }
#else
Leaf cpuid(int number, int part = 0) {
  Leaf leaf{};
  __cpuid_count(number, part, leaf.eax, leaf.ebx, leaf.ecx, leaf.edx);
  return leaf;
}

std::uint32_t saved_registers() {
  std::uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}
#endif

template <unsigned... Bits>
bool has(std::uint32_t word) {
  return ((word >> Bits & 1U) && ...);
}

int family_of(const Leaf& basic) {
  const std::uint32_t base = basic.eax >> 8 & 0xF;
  return static_cast<int>(base == 0xF ? base + (basic.eax >> 20 & 0xFF) : base);
}

Processor detect() {
  constexpr std::uint32_t amd = 0x68747541;  // "Auth", of "AuthenticAMD".
  const Leaf basic = cpuid(1);
  const Leaf extended = cpuid(0).eax >= 7 ? cpuid(7) : Leaf{};
  const Leaf newer = extended.eax >= 1 ? cpuid(7, 1) : Leaf{};
  const std::uint32_t saved = has<27>(basic.ecx) ? saved_registers() : 0;  // OSXSAVE
  const bool avx2 = has<1, 2>(saved) &&                                    // XMM, YMM
                    has<12, 28, 29>(basic.ecx) &&                          // FMA, AVX, F16C
                    has<5>(extended.ebx);                                  // AVX2
  const bool avx512 = has<5, 6, 7>(saved) &&                               // masks, ZMM
                      has<16, 17, 30, 31>(extended.ebx) &&                 // F, DQ, BW, VL
                      has<11>(extended.ecx);                               // VNNI
  return {.crc32 = has<20>(basic.ecx),
          .carryless_multiply = has<1>(basic.ecx),
          .avx2 = avx2,
          .avx_vnni = avx2 && has<4>(newer.eax),
          .avx512_vnni = avx2 && avx512,
          .early_zen = cpuid(0).ebx == amd && family_of(basic) == 0x17};
}

#elif defined(GPT2_ARM_64) && defined(__APPLE__)

Processor detect() {
  int present = 0;
  std::size_t size = sizeof present;
  sysctlbyname("hw.optional.arm.FEAT_DotProd", &present, &size, nullptr, 0);
  return {.dot_product = present != 0};
}

#elif defined(GPT2_ARM_64) && defined(__linux__)

Processor detect() { return {.dot_product = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0}; }

#else

Processor detect() { return {}; }

#endif

}  // namespace

const Processor& processor() noexcept {
  static const Processor detected = detect();
  return detected;
}

}  // namespace gpt2
