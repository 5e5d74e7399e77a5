// The one way in which kernels are launched. Each takes its arguments as one struct.
#pragma once

#include <cuda_runtime.h>

namespace gpt2::kernels::cuda {

template <class Arguments>
cudaError_t launch(void (*kernel)(Arguments), dim3 blocks, int threads, cudaStream_t stream,
                   Arguments arguments) {
  void* pointers[] = {&arguments};
  return cudaLaunchKernel(kernel, blocks, dim3(threads), pointers, 0, stream);
}

}  // namespace gpt2::kernels::cuda
