// One text's rows, to and from the f16 form in which cuDNN attends. A block takes a row.
#include "kernels/cuda/basics.cuh"

namespace gpt2::kernels::cuda {
namespace {

struct Transfer {
  Attention stage;
  const LongRun* run;
  Half* halves;
};

__global__ void __launch_bounds__(block_threads) gather_kernel(const Transfer work) {
  if (int(blockIdx.x) >= work.run->rows) return;
  const Attention& stage = work.stage;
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
