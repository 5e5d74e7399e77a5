// What all kernels share: wide loads, f16, and sums across a warp.
#pragma once

#include <cuda_fp16.h>

#include <cmath>

#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/launch.cuh"

namespace gpt2::kernels::cuda {

constexpr int warp_lanes = 32;
constexpr int block_warps = 8;
constexpr int block_threads = block_warps * warp_lanes;
constexpr unsigned all_lanes = 0xFFFFFFFF;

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

/// Every lane gets the result, as from the next.
template <class T>
__device__ __forceinline__ T warp_sum(T value) {
  for (int distance = warp_lanes / 2; distance > 0; distance /= 2) {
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

}  // namespace gpt2::kernels::cuda
