#include <cstdlib>
#include <string>
#include <string_view>

#include "base/failure.hpp"
#include "base/processor.hpp"
#include "cpu/backend.hpp"

namespace gpt2::cpu {

std::vector<const kernels::Kernels*> usable_kernels() {
  std::vector<const kernels::Kernels*> usable;
#if defined(GPT2_X86_64)
  if (processor().avx512_vnni) usable.push_back(&kernels::avx512::table);
  if (processor().avx_vnni) usable.push_back(&kernels::avx_vnni::table);
  if (processor().avx2) {
    usable.push_back(&kernels::avx2::table);
    usable.insert(usable.end() - (processor().early_zen ? 1 : 0), &kernels::zen2::table);
  }
#elif defined(GPT2_ARM_64)
  if (processor().dot_product) usable.push_back(&kernels::neon::table);
#endif
#ifdef __wasm__
  // Each build holds one set, and the choice is made among builds.
  usable.push_back(&kernels::wasm::table);
#else
  usable.push_back(&kernels::portable::table);
#endif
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
