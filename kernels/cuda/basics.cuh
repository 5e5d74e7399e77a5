// What all kernels share: the launch, wide loads, f16, and sums across threads and blocks.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <cmath>

#include "kernels/cuda/kernels.hpp"

namespace gpt2::kernels::cuda {

constexpr int warp_lanes = 32;
constexpr int block_warps = 8;
constexpr int block_threads = block_warps * warp_lanes;
constexpr unsigned all_lanes = 0xFFFFFFFF;

/// Every kernel takes its arguments as one struct, and is launched through this.
template <class Arguments>
cudaError_t launch(void (*kernel)(Arguments), dim3 blocks, int threads, cudaStream_t stream,
                   Arguments arguments) {
  if (stream == load_only) {
    cudaFuncAttributes attributes;
    return cudaFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel));
  }
  void* pointers[] = {&arguments};
  return cudaLaunchKernel(kernel, blocks, dim3(threads), pointers, 0, stream);
}

__device__ __forceinline__ int thread_count() { return static_cast<int>(blockDim.x); }
__device__ __forceinline__ int thread_index() { return static_cast<int>(threadIdx.x); }
__device__ __forceinline__ int lane_index() { return thread_index() % warp_lanes; }
__device__ __forceinline__ int warp_index() { return thread_index() / warp_lanes; }

/// Aligned, so that it moves in one instruction.
template <class T, int Count>
struct alignas(sizeof(T) * Count < 16 ? sizeof(T) * Count : 16) Pack {
  T at[Count];
};
using Four = Pack<float, 4>;

template <int Count, class T>
__device__ __forceinline__ Pack<T, Count> load(const T* from) {
  return *reinterpret_cast<const Pack<T, Count>*>(from);
}

__device__ __forceinline__ float to_float(float value) { return value; }
__device__ __forceinline__ float to_float(Half bits) { return __half2float(__half_raw{bits}); }

__device__ __forceinline__ void store(float* to, float value) { *to = value; }
__device__ __forceinline__ void store(Half* to, float value) {
  *to = static_cast<__half_raw>(__float2half_rn(value)).x;
}

template <class T>
__device__ __forceinline__ void store(T* to, const Four& values) {
  Pack<T, 4> narrow;
  for (int i = 0; i < 4; ++i) store(&narrow.at[i], values.at[i]);
  *reinterpret_cast<Pack<T, 4>*>(to) = narrow;
}

template <class T, int Count>
__device__ __forceinline__ Pack<float, Count> to_float(const Pack<T, Count>& narrow) {
  Pack<float, Count> wide;
  for (int i = 0; i < Count; ++i) wide.at[i] = to_float(narrow.at[i]);
  return wide;
}

template <int Count>
__device__ __forceinline__ float add_products(float sum, const Pack<float, Count>& a,
                                              const Pack<float, Count>& b) {
  for (int i = 0; i < Count; ++i) sum += a.at[i] * b.at[i];
  return sum;
}

/// The sum over each group of `Lanes` neighbouring lanes. Every lane gets its group's result.
template <int Lanes = warp_lanes, class T>
__device__ __forceinline__ T warp_sum(T value) {
  for (int distance = Lanes / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(all_lanes, value, distance);
  }
  return value;
}

__device__ __forceinline__ float warp_max(float value) {
  for (int distance = warp_lanes / 2; distance > 0; distance /= 2) {
    value = fmaxf(value, __shfl_xor_sync(all_lanes, value, distance));
  }
  return value;
}

/// Whether this block is the last of `blocks` to have written its part of a `Handoff`. That
/// block must read the parts with __ldcg, which passes by its multiprocessor's cache. `flag` is
/// shared, and may be memory that the block was using until now.
__device__ __forceinline__ bool is_last_to_arrive(unsigned* arrivals, unsigned blocks, bool& flag) {
  __threadfence();
  __syncthreads();  // Every thread's part is written before the block reports.
  if (thread_index() == 0) {
    flag = atomicInc(arrivals, blocks - 1) == blocks - 1;  // The last resets the count.
    __threadfence();
  }
  __syncthreads();
  return flag;
}

}  // namespace gpt2::kernels::cuda
