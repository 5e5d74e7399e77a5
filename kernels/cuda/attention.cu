// Causal attention over the paged cache. A block takes one head of one run of queries.
//
// It goes through the text a tile of positions at a time, with an online softmax: what was summed
// under a lower maximum is scaled down when a higher one turns up. So it needs no scratch that
// grows with the context.
#include "kernels/cuda/basics.cuh"

namespace gpt2::kernels::cuda {
namespace {

constexpr int tile_positions = block_threads;
static_assert(run_rows <= block_warps && max_head_size <= block_threads);

struct Shared {
  alignas(16) float queries[run_rows][max_head_size];
  float weights[run_rows][tile_positions];  ///< First the scores.
  float highest[run_rows];
  float total[run_rows];
  float shrink[run_rows];  ///< What this tile's maximum does to the sums before it.
  int slots[tile_positions];
  Four sums[block_threads];
};

template <class Cached>
class Head {
 public:
  __device__ __forceinline__ explicit Head(const Attention& stage)
      : stage_(stage),
        row_(stage.rows[blockIdx.x]),
        first_input_(int(blockIdx.y) * stage.head_size),
        fours_(stage.cached_size / 4) {
    const std::size_t head_values = std::size_t(stage.pages) * page_positions * stage.cached_size;
    keys_ = static_cast<Cached*>(stage.keys) + blockIdx.y * head_values;
    values_ = static_cast<Cached*>(stage.values) + blockIdx.y * head_values;
  }

  __device__ __forceinline__ void store_kv() const {
    const int i = thread_index();
    if (row_.table < 0 || i >= stage_.cached_size) return;
    const int width = stage_.heads * stage_.head_size;
    const std::size_t place = place_of(slot_of(row_.position)) + i;
    store(keys_ + place, i < stage_.head_size ? input(0)[width + i] : 0);
    store(values_ + place, i < stage_.head_size ? input(0)[2 * width + i] : 0);
  }

  __device__ __forceinline__ void attend(Shared& shared) {
    if (row_.run == 0) return;
    start(shared);
    const int positions = row_.position + row_.run;
    for (int first = 0; first < positions; first += tile_positions) {
      __syncthreads();  // The queries are there, and the last weights are no longer needed.
      score(first + thread_index(), shared);
      __syncthreads();
      if (warp_index() < row_.run) weigh(warp_index(), shared);
      __syncthreads();
      add_values(first, min(tile_positions, positions - first), shared);
    }
    write(shared);
  }

 private:
  __device__ __forceinline__ const float* input(int query) const {
    return stage_.from.data + (blockIdx.x + query) * stage_.from.stride + first_input_;
  }
  __device__ __forceinline__ int slot_of(int position) const {
    const int page = stage_.tables[row_.table + position / page_positions];
    return page * page_positions + position % page_positions;
  }
  __device__ __forceinline__ std::size_t place_of(int slot) const {
    return std::size_t(slot) * stage_.cached_size;
  }
  __device__ __forceinline__ bool sees(int query, int position) const {
    return query < row_.run && position <= row_.position + query;
  }

  __device__ __forceinline__ void start(Shared& shared) const {
    const int i = thread_index();
    for (int query = 0; query < row_.run && i < stage_.cached_size; ++query) {
      shared.queries[query][i] = i < stage_.head_size ? input(query)[i] * stage_.scale : 0;
    }
    if (i < run_rows) {
      shared.highest[i] = -INFINITY;
      shared.total[i] = 0;
    }
  }

  /// A thread takes a position.
  __device__ __forceinline__ void score(int position, Shared& shared) const {
    float scores[run_rows] = {};
    if (sees(row_.run - 1, position)) {
      const int slot = slot_of(position);
      shared.slots[thread_index()] = slot;
#pragma unroll 4
      for (int i = 0; i < stage_.cached_size; i += cache_padding) {
        const auto key = to_float(load<cache_padding>(keys_ + place_of(slot) + i));
#pragma unroll
        for (int query = 0; query < run_rows; ++query) {
          if (query >= row_.run) break;
          scores[query] =
              add_products(scores[query], key, load<cache_padding>(&shared.queries[query][i]));
        }
      }
    }
#pragma unroll
    for (int query = 0; query < run_rows; ++query) {
      shared.weights[query][thread_index()] = sees(query, position) ? scores[query] : -INFINITY;
    }
  }

  /// A warp takes a query.
  __device__ __forceinline__ static void weigh(int query, Shared& shared) {
    float* weights = shared.weights[query];
    const float before = shared.highest[query];
    float highest = before;
    for (int i = lane_index(); i < tile_positions; i += warp_lanes) {
      highest = fmaxf(highest, weights[i]);
    }
    highest = warp_max(highest);

    float total = 0;
    for (int i = lane_index(); i < tile_positions; i += warp_lanes) {
      weights[i] = expf(weights[i] - highest);
      total += weights[i];
    }
    total = warp_sum(total);
    __syncwarp();  // Every lane has read the old maximum.
    if (lane_index() != 0) return;
    shared.highest[query] = highest;
    shared.shrink[query] = expf(before - highest);
    shared.total[query] = shared.total[query] * shared.shrink[query] + total;
  }

  /// A thread takes four of the head's values, in one of as many stripes of positions as fit.
  __device__ __forceinline__ void add_values(int first, int count, const Shared& shared) {
    const int stripes = block_threads / fours_;
    if (thread_index() / fours_ >= stripes) return;
#pragma unroll
    for (int query = 0; query < run_rows; ++query) {
      if (query >= row_.run) break;
      for (float& sum : sums_[query].at) sum *= shared.shrink[query];
    }
    const Cached* values = values_ + thread_index() % fours_ * 4;
#pragma unroll 4
    for (int i = thread_index() / fours_; i < count; i += stripes) {
      const Four value = to_float(load<4>(values + place_of(shared.slots[i])));
#pragma unroll
      for (int query = 0; query < run_rows; ++query) {
        // A weight of 0 would not keep out a later row's NaN.
        if (!sees(query, first + i)) continue;
        for (int k = 0; k < 4; ++k) sums_[query].at[k] += shared.weights[query][i] * value.at[k];
      }
    }
  }

  __device__ __forceinline__ void write(Shared& shared) const {
    const int i = thread_index();
#pragma unroll
    for (int query = 0; query < run_rows; ++query) {
      if (query >= row_.run) break;
      if (query > 0) __syncthreads();
      shared.sums[i] = sums_[query];
      __syncthreads();
      if (i >= stage_.head_size) continue;
      float sum = 0;
      for (int stripe = 0; stripe < block_threads / fours_; ++stripe) {
        sum += shared.sums[stripe * fours_ + i / 4].at[i % 4];
      }
      float* to = stage_.to.data + (blockIdx.x + query) * stage_.to.stride + first_input_;
      to[i] = sum / shared.total[query];
    }
  }

  const Attention& stage_;
  Row row_;
  int first_input_;
  int fours_;  ///< In one cached value.
  Cached* keys_;
  Cached* values_;
  Four sums_[run_rows] = {};
};

template <class Cached>
__global__ void __launch_bounds__(block_threads) store_kv_kernel(const Attention stage) {
  Head<Cached>(stage).store_kv();
}

template <class Cached>
__global__ void __launch_bounds__(block_threads) attend_kernel(const Attention stage) {
  __shared__ Shared shared;
  Head<Cached> head(stage);
  // No other block needs a lone row's key, so it can do without a launch of its own.
  if (gridDim.x == 1) head.store_kv();
  head.attend(shared);
}

template <class Cached>
cudaError_t attend_as(const Attention& stage, int rows, cudaStream_t stream) {
  const dim3 blocks(rows, stage.heads);
  if (rows > 1) {
    const int threads = (stage.cached_size + warp_lanes - 1) / warp_lanes * warp_lanes;
    const cudaError_t status = launch(store_kv_kernel<Cached>, blocks, threads, stream, stage);
    if (status != cudaSuccess) return status;
  }
  return launch(attend_kernel<Cached>, blocks, block_threads, stream, stage);
}

}  // namespace

cudaError_t attend(const Attention& stage, int rows, cudaStream_t stream) {
  return stage.half ? attend_as<Half>(stage, rows, stream) : attend_as<float>(stage, rows, stream);
}

}  // namespace gpt2::kernels::cuda
