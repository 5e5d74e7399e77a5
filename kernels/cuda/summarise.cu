// All that the host usually needs of a row of logits, so that the row can stay on the card. A block
// takes a row.
#include "kernels/cuda/basics.cuh"

namespace gpt2::kernels::cuda {
namespace {

constexpr int row_threads = 1024;
/// Keys that are ranked against each other. The work is the square of this.
constexpr int pool_size = 2 * max_top;

/// Orders by logit, and then puts the lower token higher. No two are equal, and none is 0.
using Key = unsigned long long;

__device__ __forceinline__ Key key_of(float logit, int token) {
  const unsigned bits = __float_as_uint(logit == 0 ? 0.F : logit);
  const unsigned ordered = (bits >> 31) != 0 ? ~bits : bits | 0x80000000;
  return Key{ordered} << 32 | ~static_cast<unsigned>(token);
}

__device__ __forceinline__ int token_of(Key key) { return static_cast<int>(~key & 0x7FFFFFFF); }

/// Combines a value from each warp, and gives every thread the result.
template <class T, class Combine>
__device__ __forceinline__ T across_block(T value, Combine across_warp) {
  static_assert(row_threads == warp_lanes * warp_lanes);
  __shared__ T of_warps[warp_lanes];
  value = across_warp(value);
  __syncthreads();
  if (lane_index() == 0) of_warps[warp_index()] = value;
  __syncthreads();
  return across_warp(of_warps[lane_index()]);
}

/// How many of the keys are above this thread's own.
__device__ __forceinline__ int rank_among(const Key* keys, int count) {
  const Key own = keys[thread_index()];
  int rank = 0;
  for (int i = 0; i < count; ++i) rank += int(keys[i] > own);
  return rank;
}

// The k-th best of any pool of keys is a floor under the best k of all. The first pool is the best
// of each stripe of tokens, and few tokens reach its floor. If more do than a pool holds, those
// that it took give a higher one.
__device__ __forceinline__ void find_top(const float* logits, int vocabulary, int top, Key best,
                                         Candidate* to) {
  __shared__ Key pool[row_threads];
  __shared__ Key floor;
  __shared__ int found;
  const int i = thread_index();
  pool[i] = best;
  __syncthreads();
  for (int other = i + pool_size; i < pool_size && other < row_threads; other += pool_size) {
    if (pool[other] > pool[i]) pool[i] = pool[other];
  }

  do {
    __syncthreads();
    if (i < pool_size && rank_among(pool, pool_size) == top - 1) floor = pool[i];
    if (i == 0) found = 0;
    __syncthreads();
    for (int token = i; best >= floor && token < vocabulary; token += row_threads) {
      const Key key = key_of(logits[token], token);
      if (key < floor) continue;
      if (const int place = atomicAdd(&found, 1); place < pool_size) pool[place] = key;
    }
    __syncthreads();
  } while (found > pool_size);

  if (i >= found) return;
  const int token = token_of(pool[i]);
  if (const int rank = rank_among(pool, found); rank < top) to[rank] = {logits[token], token};
}

__global__ void __launch_bounds__(row_threads) summarise_kernel(const Summarise stage) {
  const Wanted wanted = stage.wanted[blockIdx.x];
  if (wanted.target < 0) return;
  const float* logits = stage.logits.data + blockIdx.x * stage.logits.stride;
  const Key target = key_of(logits[wanted.target], wanted.target);

  Key best = 0;
  float highest = -INFINITY;
  int ahead = 0;
#pragma unroll 8
  for (int token = thread_index(); token < stage.vocabulary; token += row_threads) {
    const Key key = key_of(logits[token], token);
    best = key > best ? key : best;
    highest = fmaxf(highest, logits[token]);
    ahead += int(key > target);
  }
  highest = across_block(highest, [](float value) { return warp_max(value); });
  ahead = across_block(ahead, [](int value) { return warp_sum(value); });

  float total = 0;
#pragma unroll 8
  for (int token = thread_index(); token < stage.vocabulary; token += row_threads) {
    total += expf(logits[token] - highest) + 0 * logits[token];  // NaN for minus infinity too.
  }
  total = across_block(total, [](float value) { return warp_sum(value); });

  float weighted_gaps = 0;
  if (wanted.entropy != 0) {
    for (int token = thread_index(); token < stage.vocabulary; token += row_threads) {
      weighted_gaps += expf(logits[token] - highest) * (logits[token] - highest);
    }
    weighted_gaps = across_block(weighted_gaps, [](float value) { return warp_sum(value); });
  }

  Summary& summary = stage.to[blockIdx.x];
  if (thread_index() == 0) {
    summary.highest = highest;
    summary.total = total;
    summary.weighted_gaps = weighted_gaps;
    summary.target_logit = logits[wanted.target];
    summary.rank = ahead + 1;
  }
  if (wanted.top > 0) find_top(logits, stage.vocabulary, wanted.top, best, summary.top);
}

}  // namespace

cudaError_t summarise(const Summarise& stage, int rows, cudaStream_t stream) {
  return launch(summarise_kernel, rows, row_threads, stream, stage);
}

}  // namespace gpt2::kernels::cuda
