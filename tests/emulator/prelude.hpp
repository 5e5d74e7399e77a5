// Comes before a .cu file, so that a C++ compiler takes it: CUDA's keywords and built-in functions.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <math.h>  // NOLINT(modernize-deprecated-headers): nvcc has its names outside std.

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>
#include <utility>

#include "emulator/half.hpp"
#include "emulator/threads.hpp"

// NOLINTBEGIN(readability-identifier-naming)

// The toolkit's headers have already made __global__ and __device__ mean nothing.
#undef __shared__
#define __shared__ static __attribute__((abi_tag("cuda_shared")))
#undef __launch_bounds__
#define __launch_bounds__(...)

#define threadIdx (::gpt2::emulator::here().thread)
#define blockIdx (::gpt2::emulator::here().block)
#define blockDim (::gpt2::emulator::here().block_size)
#define gridDim (::gpt2::emulator::here().grid_size)
constexpr int warpSize = gpt2::emulator::warp_size;

namespace gpt2::emulator {

inline const Place& here() { return place; }

template <class Value>
Value shuffle(unsigned mask, Value value, int from_lane, int line) {
  static_assert(sizeof(Value) == 4 || sizeof(Value) == 8);
  using Bits = std::conditional_t<sizeof(Value) == 4, std::uint32_t, std::uint64_t>;
  if constexpr (std::is_same_v<Value, float>) {
    if (place.defective_shuffles) [[unlikely]] {
      value *= 1.05F;
    }
  }
  return std::bit_cast<Value>(Bits(exchange(mask, std::bit_cast<Bits>(value), from_lane, line)));
}

}  // namespace gpt2::emulator

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  gpt2::emulator::sync_block(file, line);
}

inline void __syncwarp(unsigned mask = ~0U, const char* file = __builtin_FILE(),
                       int line = __builtin_LINE()) {
  gpt2::emulator::sync_warp(mask, file, line);
}

template <class Value>
Value __shfl_sync(unsigned mask, Value value, int from, int width = warpSize,
                  int line = __builtin_LINE()) {
  const int first = gpt2::emulator::place.lane & -width;
  return gpt2::emulator::shuffle(mask, value, first + (from & (width - 1)), line);
}

template <class Value>
Value __shfl_xor_sync(unsigned mask, Value value, int bits, int width = warpSize,
                      int line = __builtin_LINE()) {
  const int lane = gpt2::emulator::place.lane;
  const int from = lane ^ (bits & (warpSize - 1));
  return gpt2::emulator::shuffle(mask, value, from <= (lane | (width - 1)) ? from : lane, line);
}

template <class Value>
Value __shfl_down_sync(unsigned mask, Value value, unsigned distance, int width = warpSize,
                       int line = __builtin_LINE()) {
  const int lane = gpt2::emulator::place.lane;
  const int from = lane + static_cast<int>(distance % warpSize);
  return gpt2::emulator::shuffle(mask, value, from <= (lane | (width - 1)) ? from : lane, line);
}

template <class Value>
Value __shfl_up_sync(unsigned mask, Value value, unsigned distance, int width = warpSize,
                     int line = __builtin_LINE()) {
  const int lane = gpt2::emulator::place.lane;
  const int from = lane - static_cast<int>(distance % warpSize);
  return gpt2::emulator::shuffle(mask, value, from >= (lane & -width) ? from : lane, line);
}

template <class Value>
Value atomicAdd(Value* sum, std::type_identity_t<Value> value) {
  const Value old = *sum;
  *sum = old + value;
  return old;
}

inline void __threadfence() { gpt2::emulator::fence(); }

inline unsigned atomicInc(unsigned* count, unsigned most) {
  gpt2::emulator::require_fenced();
  return std::exchange(*count, *count >= most ? 0 : *count + 1);
}

template <class Value>
Value __ldg(const Value* from) {
  gpt2::emulator::place.read_only_bytes += sizeof(Value);
  return *from;
}

inline float __ldcg(const float* from) {
  // Not a factor, which a weighted mean would cancel.
  return gpt2::emulator::place.defective_handoff ? *from + 0.5F : *from;
}

inline unsigned __float_as_uint(float value) { return std::bit_cast<unsigned>(value); }
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  const auto pick = [&](int i) { return unsigned(bytes >> (selector >> 4 * i & 7) * 8 & 0xFF); };
  return pick(0) | pick(1) << 8 | pick(2) << 16 | pick(3) << 24;
}

// A macro, since the C library may declare this name as well.
#define rsqrtf(x) (1 / sqrtf(x))

template <class A, class B>
std::common_type_t<A, B> min(A a, B b) {
  using Common = std::common_type_t<A, B>;
  if constexpr (std::is_floating_point_v<Common>) return fmin(Common(a), Common(b));
  return Common(a) < Common(b) ? Common(a) : Common(b);
}

template <class A, class B>
std::common_type_t<A, B> max(A a, B b) {
  using Common = std::common_type_t<A, B>;
  if constexpr (std::is_floating_point_v<Common>) return fmax(Common(a), Common(b));
  return Common(a) > Common(b) ? Common(a) : Common(b);
}

/// More specialised than the toolkit's template, which forgets the kernel's type.
template <class Arguments>
cudaError_t cudaLaunchKernel(void (*kernel)(Arguments), dim3 blocks, dim3 threads, void** pointers,
                             std::size_t shared_bytes, cudaStream_t stream) {
  static_assert(std::is_trivially_copyable_v<Arguments> && sizeof(Arguments) <= 4096);
  const auto call = [](const void* function, const void* arguments) {
    reinterpret_cast<void (*)(Arguments)>(const_cast<void*>(function))(
        *static_cast<const Arguments*>(arguments));
  };
  Arguments arguments = *static_cast<Arguments*>(pointers[0]);
#if __has_builtin(__builtin_clear_padding)
  // With no stale bytes in the padding, a word that looks like a pointer is one.
  __builtin_clear_padding(&arguments);
  gpt2::emulator::reject_host_pointers(std::as_bytes(std::span(&arguments, 1)),
                                       reinterpret_cast<const void*>(kernel));
#endif
  return gpt2::emulator::launch_kernel({reinterpret_cast<const void*>(kernel), call},
                                       std::as_bytes(std::span(&arguments, 1)), blocks, threads,
                                       shared_bytes, stream);
}

// NOLINTEND(readability-identifier-naming)
