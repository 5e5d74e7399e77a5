// As much of libcuda.so.1 as the real cudart needs to report why it cannot start.
#include <cstdint>
#include <cstdio>
#include <cstring>

#include "setting.hpp"

namespace {

[[gnu::constructor]] void announce() { std::fputs("the driver was opened\n", stderr); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
extern "C" {

int cuInit(unsigned /*flags*/) { return setting("DRIVER_STATUS", 100); }

int cuDriverGetVersion(int* version) {
  *version = setting("DRIVER_VERSION", 99000);
  return 0;
}

int cuGetProcAddress_v2(const char* name, void** function, int /*version*/, std::uint64_t /*flags*/,
                        int* found) {
  const auto is = [name](const char* known) { return std::strcmp(name, known) == 0; };
  *function = is("cuInit")               ? reinterpret_cast<void*>(cuInit)
              : is("cuDriverGetVersion") ? reinterpret_cast<void*>(cuDriverGetVersion)
              : is("cuGetProcAddress")   ? reinterpret_cast<void*>(cuGetProcAddress_v2)
                                         : nullptr;
  if (found != nullptr) *found = *function != nullptr ? 0 : 1;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
