// Causal attention over the paged KV cache. A block takes one head of one run of queries.
//
// It goes through the positions a span at a time, with an online softmax: what was summed under a
// lower maximum is scaled down when a higher one turns up. So it needs no scratch that grows with
// the context. With few rows, several blocks share a head's spans, and the last of them to finish
// joins their sums in the same way.
#include <cfloat>

#include "kernels/cuda/basics.cuh"

namespace gpt2::kernels::cuda {
namespace {

constexpr int max_span = block_threads;
static_assert(run_rows <= block_warps && max_head_size <= block_threads);

struct Shared {
  alignas(16) float queries[run_rows][max_head_size];
  float weights[run_rows][max_span];  ///< They start as the scores.
  float highest[run_rows];
  float total[run_rows];
  float shrink[run_rows];  ///< The factor for earlier sums, after this span's maximum.
  int slots[max_span];
  Four sums[block_threads];
  bool is_last;
};

template <class Cached>
class Head {
 public:
  __device__ __forceinline__ explicit Head(const Attention& stage)
      : stage_(stage),
        row_(stage.rows[blockIdx.x]),
        first_input_(int(blockIdx.y) * stage.head_size),
        fours_(stage.cached_size / 4),
        span_(gridDim.z > 1 ? stage.part_positions : max_span) {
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

  /// Whether this block is the one that reads the row's own position.
  __device__ __forceinline__ bool reads_own_position() const {
    return row_.position / span_ % gridDim.z == blockIdx.z;
  }

  __device__ __forceinline__ void attend(Shared& shared) {
    if (row_.run == 0) return;
    const int positions = row_.position + row_.run;
    const int parts = min(int(gridDim.z), (positions + span_ - 1) / span_);
    if (int(blockIdx.z) >= parts) return;

    start(shared);
    for (int first = int(blockIdx.z) * span_; first < positions; first += parts * span_) {
      const int count = min(span_, positions - first);
      __syncthreads();  // The queries are written, and the previous weights have been used.
      score(first, count, shared);
      __syncthreads();
      if (warp_index() < row_.run) weigh(warp_index(), shared);
      __syncthreads();
      add_values(first, count, shared);
    }
    write(parts > 1, shared);
    if (parts == 1) return;
    unsigned* arrivals = stage_.handoff.arrivals + blockIdx.x * gridDim.y + blockIdx.y;
    if (is_last_to_arrive(arrivals, parts, shared.is_last)) join(parts);
  }

 private:
  __device__ __forceinline__ const float* input(int query) const {
    return stage_.from.data + (blockIdx.x + query) * stage_.from.stride + first_input_;
  }
  __device__ __forceinline__ float* output(int query) const {
    return stage_.to.data + (blockIdx.x + query) * stage_.to.stride + first_input_;
  }
  /// The weighted values, then the highest score, then the total weight.
  __device__ __forceinline__ float* part_of(int query, int part) const {
    const unsigned index = ((blockIdx.x + query) * gridDim.y + blockIdx.y) * gridDim.z + part;
    return stage_.handoff.parts + index * (stage_.cached_size + 2);
  }
  __device__ __forceinline__ int slot_of(int position) const {
    const int page = stage_.lists[row_.table + position / page_positions];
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
      shared.highest[i] = -FLT_MAX;  // Finite, since a query may see nothing of this block's spans.
      shared.total[i] = 0;
    }
  }

  /// A thread takes a position.
  __device__ __forceinline__ void score(int first, int count, Shared& shared) const {
    const int position = first + thread_index();
    const bool in_span = thread_index() < count;
    float scores[run_rows] = {};
    if (in_span) {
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
      shared.weights[query][thread_index()] =
          in_span && sees(query, position) ? scores[query] : -INFINITY;
    }
  }

  /// A warp takes a query.
  __device__ __forceinline__ static void weigh(int query, Shared& shared) {
    float* weights = shared.weights[query];
    const float before = lane_index() == 0 ? shared.highest[query] : -FLT_MAX;
    float highest = before;
    for (int i = lane_index(); i < max_span; i += warp_lanes) {
      highest = fmaxf(highest, weights[i]);
    }
    highest = warp_max(highest);

    float total = 0;
    for (int i = lane_index(); i < max_span; i += warp_lanes) {
      weights[i] = expf(weights[i] - highest);
      total += weights[i];
    }
    total = warp_sum(total);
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
        // A later row's value may be NaN, which a weight of 0 would not remove.
        if (!sees(query, first + i)) continue;
        for (int k = 0; k < 4; ++k) sums_[query].at[k] += shared.weights[query][i] * value.at[k];
      }
    }
  }

  /// Adds up the stripes, and writes either the result or this block's part of it.
  __device__ __forceinline__ void write(bool as_part, Shared& shared) const {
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
      if (!as_part) {
        output(query)[i] = sum / shared.total[query];
        continue;
      }
      float* part = part_of(query, int(blockIdx.z));
      part[i] = sum;
      if (i > 0) continue;
      part[stage_.cached_size] = shared.highest[query];
      part[stage_.cached_size + 1] = shared.total[query];
    }
  }

  __device__ __forceinline__ void join(int parts) const {
    const int i = thread_index();
    for (int query = 0; query < row_.run && i < stage_.head_size; ++query) {
      float highest = -FLT_MAX;
      for (int part = 0; part < parts; ++part) {
        highest = fmaxf(highest, __ldcg(part_of(query, part) + stage_.cached_size));
      }
      float sum = 0;
      float total = 0;
      for (int part = 0; part < parts; ++part) {
        const float* from = part_of(query, part);
        const float shrink = expf(__ldcg(from + stage_.cached_size) - highest);
        sum += shrink * __ldcg(from + i);
        total += shrink * __ldcg(from + stage_.cached_size + 1);
      }
      output(query)[i] = sum / total;
    }
  }

  const Attention& stage_;
  Row row_;
  int first_input_;
  int fours_;  ///< In one cached value.
  int span_;
  Cached* keys_;
  Cached* values_;
  Four sums_[run_rows] = {};
};

template <class Cached>
__global__ void __launch_bounds__(block_threads) store_kv_kernel(const Attention stage) {
  Head<Cached>(stage).store_kv();
}

template <class Cached>
__global__ void __launch_bounds__(block_threads, 2) attend_kernel(const Attention stage) {
  __shared__ Shared shared;
  Head<Cached> head(stage);
  // Only one block reads a lone row's key and value, so that block caches them, and saves a launch.
  if (gridDim.x == 1 && head.reads_own_position()) head.store_kv();
  head.attend(shared);
}

template <class Cached>
cudaError_t attend_as(const Attention& stage, int rows, cudaStream_t stream) {
  if (rows > 1) {
    const int threads = (stage.cached_size + warp_lanes - 1) / warp_lanes * warp_lanes;
    const cudaError_t status =
        launch(store_kv_kernel<Cached>, dim3(rows, stage.heads), threads, stream, stage);
    if (status != cudaSuccess) return status;
  }
  const dim3 blocks(rows, stage.heads, rows <= few_rows ? stage.parts : 1);
  return launch(attend_kernel<Cached>, blocks, block_threads, stream, stage);
}

}  // namespace

cudaError_t attend(const Attention& stage, int rows, cudaStream_t stream) {
  return stage.half ? attend_as<Half>(stage, rows, stream) : attend_as<float>(stage, rows, stream);
}

}  // namespace gpt2::kernels::cuda
