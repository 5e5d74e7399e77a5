// Runs a kernel's threads, each as a fiber. One grid runs at a time.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <span>

namespace gpt2::emulator {

constexpr int warp_size = 32;
constexpr int max_block_threads = 1024;

/// Where the running thread is.
struct Place {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
  int lane;
  bool defective_shuffles;
  bool defective_handoff;
  std::uint64_t read_only_bytes;  ///< That the grid has loaded with __ldg.
};
inline Place place{};

/// A kernel of any type.
struct Kernel {
  const void* function;
  void (*call)(const void* function, const void* arguments);
};

/// Blocks run one by one in shuffled order. In a block each warp, in shuffled order, runs ahead to
/// its next __syncthreads, so a missing barrier changes the result. GPT2_EMULATOR_SEED sets the
/// order.
void run_grid(Kernel kernel, const void* arguments, dim3 blocks, dim3 threads);

/// Null unless this thread of the host is in run_grid.
const void* running_kernel();

/// Each waits for the other threads, which must come from the same line of the source.
/// GPT2_EMULATOR_WITHOUT, such as "tiles.cu:42", takes out the barrier on that line.
void sync_block(const char* file, int line);
void sync_warp(unsigned mask, const char* file, int line);
std::uint64_t exchange(unsigned mask, std::uint64_t value, int from_lane, int line);

/// Blocks never overlap here, so a result that is handed to another block too early would still
/// arrive. Instead it is a violation for a block to report, with atomicInc, before each of its
/// threads has passed a __threadfence and then a __syncthreads.
void fence();
void require_fenced();

/// cudaLaunchKernel, with the size of the one argument known.
cudaError_t launch_kernel(Kernel kernel, std::span<const std::byte> arguments, dim3 blocks,
                          dim3 threads, std::size_t shared_bytes, cudaStream_t stream);

/// A kernel here could read the host's pageable memory, and on a card it cannot.
void reject_host_pointers(std::span<const std::byte> arguments, const void* kernel);

}  // namespace gpt2::emulator
