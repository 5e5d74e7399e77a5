#include "cpu/isa.hpp"

#include <cstdlib>
#include <string>
#include <string_view>

#include "base/failure.hpp"

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace gpt2::cpu {

std::vector<const kernels::Kernels*> usable_kernels() {
  std::vector<const kernels::Kernels*> usable;
#ifdef __x86_64__
  // These built-ins also check that the system saves the wide registers. clang's lack F16C.
  __builtin_cpu_init();
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_F16C) != 0;
  if (f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni")) {
      usable.push_back(&kernels::avx512::table);
    }
    usable.push_back(&kernels::avx2::table);
  }
#endif
  usable.push_back(&kernels::portable::table);
  return usable;
}

const kernels::Kernels& choose_kernels() {
  const char* variable = std::getenv("GPT2_ISA");
  const std::string_view wanted = variable != nullptr ? variable : "";
  std::string names;
  for (const kernels::Kernels* candidate : usable_kernels()) {
    if (wanted.empty() || wanted == candidate->name) return *candidate;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", candidate->name);
  }
  fail(ErrorCode::device, "GPT2_ISA asks for {}, but this processor and build can run only: {}",
       wanted, names);
}

}  // namespace gpt2::cpu
