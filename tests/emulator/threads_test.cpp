#include <algorithm>
#include <cfenv>
#include <cmath>
#include <numeric>
#include <vector>

#include "emulator/rig.hpp"
#include "support/test.hpp"

// Last, since it defines names that other headers use.
#include "emulator/prelude.hpp"
#include "kernels/cuda/basics.cuh"

namespace gpt2::emulator {
namespace {

using Catch::Matchers::ContainsSubstring;
using kernels::cuda::launch;

constexpr int threads = 128;
constexpr unsigned all = ~0U;

struct Arguments {
  float* out;
  int choice;
};
using TestKernel = void (*)(Arguments);

/// What the kernel leaves in `count` floats.
std::vector<float> run(TestKernel kernel, int choice, int count = threads, dim3 blocks = 1,
                       int block_threads = threads) {
  Rig rig;
  float* out = rig.on_card(count);
  launch(kernel, blocks, block_threads, rig.stream(), {out, choice});
  return rig.download(out, count);
}

std::vector<float> table(int count, float (*entry)(int)) {
  std::vector<float> entries(count);
  for (int i = 0; i < count; ++i) entries[i] = entry(i);
  return entries;
}

enum Omitted { nothing, before_read, before_write };

/// Passes a value to the thread opposite, twice through one buffer, so that it comes back.
template <int Group>
__global__ void mirror_twice(Arguments arguments) {
  __shared__ float buffer[threads];
  const auto barrier = [] { Group == warpSize ? __syncwarp() : __syncthreads(); };
  auto value = static_cast<float>(threadIdx.x);
  for (int pass = 0; pass < 2; ++pass) {
    buffer[threadIdx.x] = value;
    if (arguments.choice != before_read) barrier();
    value = buffer[threadIdx.x ^ (Group - 1)];
    if (arguments.choice != before_write) barrier();
  }
  arguments.out[threadIdx.x] = value;
}

TEST_CASE("a removed barrier always changes the result", "[emulator]") {
  const TestKernel kernel = GENERATE(&mirror_twice<threads>, &mirror_twice<warpSize>);
  const auto expected = table(threads, [](int i) { return float(i); });
  for (int attempt = 0; attempt < 50; ++attempt) {
    REQUIRE(run(kernel, nothing) == expected);
    REQUIRE(run(kernel, before_read) != expected);
    REQUIRE(run(kernel, before_write) != expected);
  }
}

__global__ void read_unwritten(Arguments arguments) {
  __shared__ float value;
  if (arguments.choice != 0) value = 1;
  __syncthreads();
  arguments.out[blockIdx.x] = value;
  __syncthreads();
  value = 2;
}

TEST_CASE("every block finds its shared memory poisoned", "[emulator]") {
  CHECK(run(read_unwritten, 1, 5, 5) == std::vector<float>(5, 1));
  for (const float value : run(read_unwritten, 0, 5, 5)) CHECK(std::isnan(value));
}

__global__ void take_turn(Arguments arguments) {
  if (threadIdx.x % warpSize != 0) return;
  const unsigned warp = (blockIdx.x * blockDim.x + threadIdx.x) / warpSize;
  arguments.out[1 + warp] = atomicAdd(arguments.out, 1);
}

TEST_CASE("blocks and warps run in a new order each time", "[emulator]") {
  const bool of_blocks = GENERATE(true, false);
  const auto turns = [&] {
    Rig rig;
    float* out = rig.upload(std::vector<float>(33));
    launch(take_turn, of_blocks ? 32 : 1, of_blocks ? 32 : 1024, rig.stream(), {out, 0});
    return rig.download(out + 1, 32);
  };
  auto first = turns();
  CHECK(first != turns());
  std::sort(first.begin(), first.end());
  CHECK(first == table(32, [](int i) { return float(i); }));
}

__global__ void write_place(Arguments arguments) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned index = block * blockDim.x + threadIdx.x;
  arguments.out[static_cast<int>(index) + arguments.choice] = static_cast<float>(index);
}

TEST_CASE("every thread of a grid runs, and knows its place", "[emulator]") {
  const int block_threads = GENERATE(1, 45, 1024);
  const int count = 2 * 3 * 4 * block_threads;
  CHECK(run(write_place, 0, count, {2, 3, 4}, block_threads) ==
        table(count, [](int i) { return float(i); }));
}

TEST_CASE("a kernel's write outside an allocation is a violation", "[emulator]") {
  const int count = GENERATE(100, 1024);
  const auto shifted = [&](int by) {
    return violation_in([&] { run(write_place, by, count, 1, count); });
  };
  CHECK(shifted(0) == "none");
  for (const int by : {1, -1, 5000}) CHECK_THAT(shifted(by), ContainsSubstring("out of bounds"));
  CHECK_THAT(shifted(5000), ContainsSubstring("write_place"));
}

TEST_CASE("a launch outside the limits is a violation", "[emulator]") {
  const auto launching = [](dim3 blocks, int block_threads) {
    return violation_in([&] { run(write_place, 0, 65536, blocks, block_threads); });
  };
  CHECK(launching({1, 65535}, 1) == "none");
  CHECK_THAT(launching({1, 65536}, 1), ContainsSubstring("outside the limits"));
  CHECK_THAT(launching(0, 32), ContainsSubstring("outside the limits"));
  CHECK_THAT(launching(1, 1025), ContainsSubstring("outside the limits"));
}

TEST_CASE("a kernel reaches pinned memory, and neither pageable nor another card's", "[emulator]") {
  Rig rig({Card{}, Card{}});
  const auto writing = [&](float* out) {
    return violation_in([&] {
      launch(write_place, 1, 1, rig.stream(), {out, 0});
      cudaStreamSynchronize(rig.stream());
    });
  };
  CHECK(writing(rig.pinned(1)) == "none");

  void* elsewhere = nullptr;
  cudaSetDevice(1);
  cudaMalloc(&elsewhere, sizeof(float));
  cudaSetDevice(0);
  CHECK_THAT(writing(static_cast<float*>(elsewhere)), ContainsSubstring("out of bounds"));
  cudaSetDevice(1);
  cudaFree(elsewhere);
  cudaSetDevice(0);

#if __has_builtin(__builtin_clear_padding)
  float pageable = 0;
  CHECK_THAT(writing(&pageable), ContainsSubstring("pageable host memory"));
#endif
}

/// Threads below `choice` go one way, and the rest another.
__global__ void split_at_barrier(Arguments arguments) {
  if (static_cast<int>(threadIdx.x) < arguments.choice) __syncthreads();
  if (static_cast<int>(threadIdx.x) >= arguments.choice) __syncthreads();
}

__global__ void leave_before_barrier(Arguments arguments) {
  if (static_cast<int>(threadIdx.x) >= arguments.choice) __syncthreads();
}

__global__ void leave_before_shuffle(Arguments arguments) {
  if (static_cast<int>(threadIdx.x) >= arguments.choice) __shfl_xor_sync(all, 1, 1);
}

__global__ void shuffle_with_mask(Arguments arguments) { __shfl_sync(arguments.choice, 1, 0); }

TEST_CASE("a barrier or shuffle that only some threads reach is a violation", "[emulator]") {
  const auto running = [](TestKernel kernel, int choice, int block_threads = threads) {
    return violation_in([&] { run(kernel, choice, 1, 1, block_threads); });
  };
  for (const TestKernel kernel : {split_at_barrier, leave_before_barrier}) {
    CHECK(running(kernel, 0) == "none");
    CHECK_THAT(running(kernel, 32), ContainsSubstring("a block diverged"));
    CHECK_THAT(running(kernel, 5), ContainsSubstring("diverged"));
  }
  CHECK(running(leave_before_shuffle, 32) == "none");
  CHECK_THAT(running(leave_before_shuffle, 5), ContainsSubstring("a warp diverged"));
  CHECK(running(shuffle_with_mask, -1) == "none");
  CHECK_THAT(running(shuffle_with_mask, 0xFFFF), ContainsSubstring("the full mask"));
  CHECK_THAT(running(shuffle_with_mask, -1, 40), ContainsSubstring("a whole warp"));
}

__global__ void shuffle_index(Arguments arguments) {
  const int index = static_cast<int>(threadIdx.x);
  const int results[] = {
      __shfl_sync(all, index, 35),
      __shfl_sync(all, index, 3, 8),
      __shfl_down_sync(all, index, 3),
      __shfl_down_sync(all, index, 3, 8),
      __shfl_up_sync(all, index, 3),
      __shfl_xor_sync(all, index, 5),
      static_cast<int>(__shfl_xor_sync(all, std::int64_t{index} << 40, 16) >> 40),
  };
  arguments.out[index] = static_cast<float>(results[arguments.choice]);
}

TEST_CASE("shuffles take from the lanes that CUDA's guide names", "[emulator]") {
  CHECK(run(shuffle_index, 0) == table(threads, [](int i) { return float(i - i % 32 + 3); }));
  CHECK(run(shuffle_index, 1) == table(threads, [](int i) { return float(i - i % 8 + 3); }));
  CHECK(run(shuffle_index, 2) ==
        table(threads, [](int i) { return float(i % 32 < 29 ? i + 3 : i); }));
  CHECK(run(shuffle_index, 3) ==
        table(threads, [](int i) { return float(i % 8 < 5 ? i + 3 : i); }));
  CHECK(run(shuffle_index, 4) ==
        table(threads, [](int i) { return float(i % 32 > 2 ? i - 3 : i); }));
  CHECK(run(shuffle_index, 5) == table(threads, [](int i) { return float(i ^ 5); }));
  CHECK(run(shuffle_index, 6) == table(threads, [](int i) { return float(i ^ 16); }));
}

__global__ void sum_ones(Arguments arguments) {
  float sum = 1;
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_xor_sync(all, sum, distance);
  *arguments.out = sum;
}

TEST_CASE("a card with defective kernels gets a sum wrong", "[emulator]") {
  const std::string defect = GENERATE("", "cuBLAS", "sum_ones");
  Rig rig;
  set_defect(defect);
  float* out = rig.on_card(1);
  launch(sum_ones, 1, warpSize, rig.stream(), {out, 0});
  CHECK((rig.download(out, 1)[0] == 32) == (defect != "sum_ones"));
}

__global__ void report(Arguments arguments) {
  if (arguments.choice != 1) __threadfence();
  if (arguments.choice != 2) __syncthreads();
  if (threadIdx.x == 0) atomicInc(reinterpret_cast<unsigned*>(arguments.out), 1);
}

TEST_CASE("a block must fence and meet before it reports to another", "[emulator]") {
  const int choice = GENERATE(0, 1, 2);
  const std::string found = violation_in([&] {
    Rig rig;
    float* count = rig.upload({0});
    launch(report, 1, 2 * warpSize, rig.stream(), {count, choice});
    rig.download(count, 1);
  });
  CHECK_THAT(found, ContainsSubstring(choice == 0 ? "none" : "before all its threads had fenced"));
}

__global__ void convert(Arguments arguments) {
  const float2 pair = __half22float2(__floats2half2_rn(arguments.out[0], arguments.out[1]));
  arguments.out[0] = pair.x;
  arguments.out[1] = pair.y;
  arguments.out[2] = __half2float(__float2half_rn(arguments.out[2]));
  arguments.out[3] += 0x1p-30F;
  arguments.out[4] = __uint_as_float(__byte_perm(0x33221100, 0x77665544, 0x4170));
}

TEST_CASE("a kernel rounds to nearest even, whatever the host's mode", "[emulator]") {
  Rig rig;
  float* out = rig.upload({2049, 2051, 65520, 1, 0});
  launch(convert, 1, 1, rig.stream(), {out, 0});
  std::fesetround(FE_UPWARD);
  const auto results = rig.download(out, 5);
  const int mode = std::fegetround();
  std::fesetround(FE_TONEAREST);
  CHECK(mode == FE_UPWARD);
  CHECK(results == std::vector<float>{2048, 2052, INFINITY, 1, std::bit_cast<float>(0x44117700)});
}

__global__ void write_shared(Arguments arguments) {
  __shared__ float buffer[threads];
  buffer[threadIdx.x] = 0;
  __syncthreads();
  float* volatile start = buffer;
  start[threadIdx.x + arguments.choice] = 1;
}

__global__ void load_four(Arguments arguments) {
  *arguments.out = reinterpret_cast<const float4*>(arguments.out + arguments.choice)->y;
}

TEST_CASE("sanitizers see overruns of shared memory and misaligned loads", "[emulator]") {
  CHECK(violation_in([] { run(write_shared, 0); }) == "none");
  CHECK(violation_in([] { run(load_four, 4); }) == "none");
#ifndef __SANITIZE_ADDRESS__
  test::skip("only the asan preset sees overruns of shared memory and misaligned loads");
#endif
  CHECK_THAT(violation_in([] { run(write_shared, 1); }), ContainsSubstring("buffer-overflow"));
  CHECK_THAT(violation_in([] { run(load_four, 1); }), ContainsSubstring("misaligned"));
}

}  // namespace
}  // namespace gpt2::emulator
