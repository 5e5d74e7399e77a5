// A cuBLAS, a cuDNN or a part of one, which can only say its version.
#include <cstddef>

#include "setting.hpp"

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names.
extern "C" {

int cublasGetProperty(int part, int* value) {
  *value = part == 0 ? setting("CUBLAS_MAJOR") : part;
  return 0;
}

int cudnnGetProperty(int part, int* value) {
  *value = part == 0 ? setting("CUDNN_MAJOR", 9) : part;
  return 0;
}

std::size_t cudnnGetCudartVersion() {
  return static_cast<std::size_t>(setting("CUDNN_CUDA")) * 1000;
}
}
// NOLINTEND(readability-identifier-naming)
