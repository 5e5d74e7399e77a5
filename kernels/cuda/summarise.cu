// From a row of logits to the few numbers that the host needs, and on to a token. The logits can
// then stay on the card. A block takes a row.
#include "kernels/cuda/basics.cuh"

namespace gpt2::kernels::cuda {
namespace {

constexpr int max_summary_threads = 1024;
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

/// Every thread gets the result, here and in `block_max`. Each call needs its own shared array.
template <class T>
__device__ __forceinline__ T block_sum(T value, T (&of_warps)[warp_lanes]) {
  value = warp_sum(value);
  if (lane_index() == 0) of_warps[warp_index()] = value;
  __syncthreads();
  T sum = 0;
  for (int warp = 0; warp < thread_count() / warp_lanes; ++warp) sum += of_warps[warp];
  return sum;
}

__device__ __forceinline__ float block_max(float value, float (&of_warps)[warp_lanes]) {
  value = warp_max(value);
  if (lane_index() == 0) of_warps[warp_index()] = value;
  __syncthreads();
  for (int warp = 0; warp < thread_count() / warp_lanes; ++warp)
    value = fmaxf(value, of_warps[warp]);
  return value;
}

/// A row's text so far. Its last token may have been drawn on the card, so the list lacks that.
struct Seen {
  __device__ __forceinline__ int operator[](int i) const { return i + 1 < size ? before[i] : last; }

  const std::int32_t* before;
  int last;
  int size;
};

__device__ __forceinline__ void penalise_repeats(float penalty, const Seen& seen, float* logits,
                                                 float* scratch) {
  // All are read before any is written, so that a token that was seen twice pays once.
  for (int i = thread_index(); i < seen.size; i += thread_count()) scratch[i] = logits[seen[i]];
  __syncthreads();
  for (int i = thread_index(); i < seen.size; i += thread_count()) {
    logits[seen[i]] = scratch[i] < 0 ? scratch[i] * penalty : scratch[i] / penalty;
  }
}

__device__ __forceinline__ void forbid_ngrams(int size, const Seen& seen, float* logits) {
  for (int start = thread_index(); start <= seen.size - size; start += thread_count()) {
    int same = 0;
    while (same < size - 1 && seen[start + same] == seen[seen.size - size + 1 + same]) ++same;
    if (same == size - 1) logits[seen[start + same]] = -INFINITY;
  }
}

/// Applies all controls but the mask, which `best_of_stripe` applies.
__device__ __forceinline__ void apply_controls(const Summarise& stage, const Wanted& wanted,
                                               float* logits) {
  const Controls& controls = wanted.controls;
  const Seen seen{stage.lists + controls.seen.first, stage.rows[wanted.row].token,
                  controls.seen.size + 1};
  if (controls.bias.size > 0) {
    const std::int32_t* bias = stage.lists + controls.bias.first;
    for (int i = 2 * thread_index(); i < controls.bias.size; i += 2 * thread_count()) {
      atomicAdd(&logits[bias[i]], __uint_as_float(bias[i + 1]));  // A token may be listed twice.
    }
    __syncthreads();
  }
  if (controls.repetition_penalty != 1) {
    float* scratch = stage.scratch.data + blockIdx.x * stage.scratch.stride;
    penalise_repeats(controls.repetition_penalty, seen, logits, scratch);
    __syncthreads();
  }
  if (controls.no_repeat_ngram == 0 && controls.excluded.size == 0) return;
  if (controls.no_repeat_ngram > 0) forbid_ngrams(controls.no_repeat_ngram, seen, logits);
  for (int i = thread_index(); i < controls.excluded.size; i += thread_count()) {
    logits[stage.lists[controls.excluded.first + i]] = -INFINITY;
  }
  __syncthreads();
}

/// Applies the mask to this thread's stripe of tokens, and returns the stripe's highest key.
__device__ __forceinline__ Key best_of_stripe(const Summarise& stage, const Wanted& wanted,
                                              float* logits) {
  const List mask = wanted.controls.mask;
  for (int token = thread_index(); mask.size > 0 && token < wanted.tokens;
       token += thread_count()) {
    const unsigned word = token / 32 < mask.size ? stage.lists[mask.first + token / 32] : 0;
    if ((word >> token % 32 & 1) == 0) logits[token] = -INFINITY;
  }
  Key best = 0;
#pragma unroll 8
  for (int token = thread_index(); token < wanted.tokens; token += thread_count()) {
    best = max(best, key_of(logits[token], token));
  }
  return best;
}

/// How many of the keys are above this thread's own.
__device__ __forceinline__ int rank_among(const Key* keys, int count) {
  const Key own = keys[thread_index()];
  int rank = 0;
  for (int i = 0; i < count; ++i) rank += int(keys[i] > own);
  return rank;
}

// The k-th highest key of any subset is a lower bound for the k highest of all. The first subset is
// the best of each stripe, and few tokens reach its bound. If more do than the pool holds, those in
// the pool give a higher bound, and the search is repeated.
__device__ __forceinline__ void find_top(const float* logits, int tokens, int top, Key best,
                                         Candidate* to) {
  __shared__ Key pool[max_summary_threads];
  __shared__ Key floor;
  __shared__ int found;
  const int i = thread_index();
  pool[i] = best;
  __syncthreads();
  for (int other = i + pool_size; i < pool_size && other < thread_count(); other += pool_size) {
    if (pool[other] > pool[i]) pool[i] = pool[other];
  }

  do {
    __syncthreads();
    if (i < pool_size && rank_among(pool, pool_size) == top - 1) floor = pool[i];
    if (i == 0) found = 0;
    __syncthreads();
    for (int token = i; best >= floor && token < tokens; token += thread_count()) {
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

/// A block has its multiprocessor to itself. Left to choose, ptxas spills to fit a second.
__global__ void __launch_bounds__(max_summary_threads, 1) summarise_kernel(const Summarise stage) {
  __shared__ float highest_of_warps[warp_lanes];
  __shared__ int ahead_of_warps[warp_lanes];
  __shared__ float total_of_warps[warp_lanes];
  __shared__ float gaps_of_warps[warp_lanes];
  const Wanted wanted = stage.wanted[blockIdx.x];
  if (wanted.target < 0) return;
  float* logits = stage.logits.data + blockIdx.x * stage.logits.stride;
  const float target_logit = logits[wanted.target];
  const Key target = key_of(target_logit, wanted.target);

  float highest = -INFINITY;
  int ahead = 0;
#pragma unroll 8
  for (int token = thread_index(); token < stage.vocabulary; token += thread_count()) {
    highest = fmaxf(highest, logits[token]);
    ahead += int(key_of(logits[token], token) > target);
  }
  highest = block_max(highest, highest_of_warps);
  if (wanted.top == 0) ahead = block_sum(ahead, ahead_of_warps);

  float total = 0;
  float weighted_gaps = 0;
#pragma unroll 8
  for (int token = thread_index(); token < stage.vocabulary; token += thread_count()) {
    const float gap = logits[token] - highest;
    total += expf(gap) + 0 * logits[token];  // NaN for minus infinity too.
    weighted_gaps += expf(gap) * gap;
  }
  total = block_sum(total, total_of_warps);
  if (wanted.top == 0) weighted_gaps = block_sum(weighted_gaps, gaps_of_warps);

  Summary& summary = stage.to[blockIdx.x];
  if (thread_index() == 0) {
    summary.highest = highest;
    summary.total = total;
    summary.weighted_gaps = weighted_gaps;
    summary.target_logit = target_logit;
    summary.rank = ahead + 1;
  }
  if (wanted.top == 0) return;
  apply_controls(stage, wanted, logits);
  find_top(logits, wanted.tokens, wanted.top, best_of_stripe(stage, wanted, logits), summary.top);
}

/// The host's draw, in f32. The two can differ when the random number falls on a boundary.
__global__ void __launch_bounds__(max_top) draw_kernel(const Draw stage) {
  __shared__ float weights[max_top];
  const Odds odds = stage.odds[blockIdx.x];
  const Candidate* top = stage.from[blockIdx.x].top;
  const int i = thread_index();
  if (i < odds.top_k) weights[i] = expf((top[i].logit - top[0].logit) * odds.sharpness);
  __syncthreads();
  if (i > 0) return;

  float total = 0;
  for (int rank = 0; rank < odds.top_k; ++rank) total += weights[rank];
  int count = 1;
  float kept = weights[0];
  while (count < odds.top_k && kept < odds.top_p * total && weights[count] >= odds.min_p) {
    kept += weights[count++];
  }
  int drawn = 0;
  for (float sum = weights[0]; drawn + 1 < count && sum <= odds.fraction * kept;) {
    sum += weights[++drawn];
  }
  stage.to[blockIdx.x].token = top[drawn].token;
}

}  // namespace

cudaError_t summarise(const Summarise& stage, int rows, cudaStream_t stream) {
  const int threads = stage.vocabulary > small_vocabulary ? max_summary_threads : pool_size;
  return launch(summarise_kernel, rows, threads, stream, stage);
}

cudaError_t draw(const Draw& stage, int rows, cudaStream_t stream) {
  return launch(draw_kernel, rows, max_top, stream, stage);
}

}  // namespace gpt2::kernels::cuda
