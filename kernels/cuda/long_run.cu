// One text's rows, to and from the f16 form in which cuDNN attends. A block takes a row.
#include "kernels/cuda/basics.cuh"

namespace gpt2::kernels::cuda {
namespace {

struct Transfer {
  Attention stage;
  const LongRun* run;
  Half* halves;
};

/// cuDNN multiplies the unused end of the last page by zero, so that must not hold NaN.
__device__ __forceinline__ void clear_page_end(const Attention& stage, int positions) {
  const int used = positions % page_positions;
  if (used == 0) return;
  const int page_values = page_positions * stage.cached_size;
  for (std::size_t head = 0; head < std::size_t(stage.heads); ++head) {
    const std::size_t page = head * stage.pages + stage.tables[positions / page_positions];
    for (int i = used * stage.cached_size + thread_index(); i < page_values; i += block_threads) {
      static_cast<Half*>(stage.keys)[page * page_values + i] = 0;
      static_cast<Half*>(stage.values)[page * page_values + i] = 0;
    }
  }
}

__global__ void __launch_bounds__(block_threads) gather_kernel(const Transfer work) {
  if (int(blockIdx.x) >= work.run->rows) return;
  const Attention& stage = work.stage;
  if (blockIdx.x == 0) clear_page_end(stage, work.run->positions);
  const int width = stage.heads * stage.head_size;
  const float* from = stage.from.data + (work.run->first_row + blockIdx.x) * stage.from.stride;
  for (int i = thread_index(); i < width; i += block_threads) {
    store(work.halves + std::size_t{blockIdx.x} * width + i, from[i] * stage.scale);
  }
}

__global__ void __launch_bounds__(block_threads) scatter_kernel(const Transfer work) {
  if (int(blockIdx.x) >= work.run->rows) return;
  const Attention& stage = work.stage;
  const int width = stage.heads * stage.head_size;
  float* to = stage.to.data + (work.run->first_row + blockIdx.x) * stage.to.stride;
  for (int i = thread_index(); i < width; i += block_threads) {
    to[i] = to_float(work.halves[std::size_t{blockIdx.x} * width + i]);
  }
}

}  // namespace

cudaError_t gather_queries(const Attention& stage, const LongRun* run, int rows, Half* to,
                           cudaStream_t stream) {
  return launch(gather_kernel, rows, block_threads, stream, Transfer{stage, run, to});
}

cudaError_t scatter_results(const Attention& stage, const LongRun* run, int rows, Half* from,
                            cudaStream_t stream) {
  return launch(scatter_kernel, rows, block_threads, stream, Transfer{stage, run, from});
}

}  // namespace gpt2::kernels::cuda
