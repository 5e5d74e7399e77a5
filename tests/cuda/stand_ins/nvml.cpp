// An NVML with NVML_CARDS like cards. It has no query for memory or users.
#include <cstdio>

#include "setting.hpp"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
extern "C" {

int nvmlInit_v2() { return setting("NVML_STATUS"); }

int nvmlSystemGetDriverVersion(char* text, unsigned size) {
  std::snprintf(text, size, "580.65.06");
  return 0;
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = static_cast<unsigned>(setting("NVML_CARDS"));
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** card) {
  static char cards[8];
  cards[index] = static_cast<char>('a' + index);
  *card = &cards[index];
  return 0;
}

int nvmlDeviceGetName(void* /*card*/, char* text, unsigned size) {
  std::snprintf(text, size, "Stand-in");
  return 0;
}

int nvmlDeviceGetUUID(void* card, char* text, unsigned size) {
  std::snprintf(text, size, "GPU-5c1e%c000-0000-0000-0000-000000000000", *static_cast<char*>(card));
  return 0;
}

int nvmlDeviceGetCudaComputeCapability(void* /*card*/, int* major, int* minor) {
  const int capability = setting("NVML_CAPABILITY", 120);
  *major = capability / 10;
  *minor = capability % 10;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
