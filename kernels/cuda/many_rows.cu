// What surrounds cuBLAS's product in a linear stage of many rows. A block takes a row.
#include "kernels/cuda/operands.cuh"

namespace gpt2::kernels::cuda {
namespace {

struct Prepare {
  Linear stage;
  void* to;
  std::size_t to_stride;
};

template <Format F>
__global__ void __launch_bounds__(block_threads) prepare_kernel(const Prepare work) {
  __shared__ Moments moments;
  const Matrix& matrix = work.stage.matrix;
  const Input input(work.stage, int(blockIdx.x));
  if (work.stage.norm.gain != nullptr && warp_index() == 0) {
    const Moments found = input.moments();
    if (lane_index() == 0) moments = found;
  }
  __syncthreads();

  using Prepared = std::conditional_t<F == Format::f32, float, Half>;
  Prepared* to = static_cast<Prepared*>(work.to) + blockIdx.x * work.to_stride;
  for (int column = 4 * thread_index(); column < matrix.columns; column += block_columns) {
    store(to + column, input.four<F>(column, moments));
  }
  if (matrix.exact != nullptr && thread_index() < exact_inputs) {
    store(to + matrix.columns + thread_index(), input.exact(thread_index(), moments));
  }
}

struct Widen {
  Matrix matrix;
  int first;
  Half* to;
  std::size_t to_stride;
};

/// Here a warp takes a row: there are thousands, and they are short.
__global__ void __launch_bounds__(block_threads) widen_kernel(const Widen work) {
  const Matrix& matrix = work.matrix;
  const int row = int(blockIdx.x) * block_warps + warp_index();
  const int output = work.first + row;
  Half* to = work.to + row * work.to_stride;
  for (int column = 4 * lane_index(); column < matrix.columns; column += group_inputs) {
    Weights<Format::int8> weights;
    weights.fetch(matrix, output, column);
    store(to + column, weights.widened());
  }
  if (matrix.exact != nullptr && lane_index() < exact_inputs) {
    to[matrix.columns + lane_index()] = matrix.exact[output * exact_inputs + lane_index()];
  }
}

__global__ void __launch_bounds__(block_threads) finish_kernel(const Linear stage) {
  float* row = stage.to.data + blockIdx.x * stage.to.stride;
  for (int output = 4 * thread_index(); output < stage.matrix.outputs; output += block_columns) {
    Four values = load<4>(row + output);
    const Four bias = load<4>(stage.bias + output);
    for (int i = 0; i < 4; ++i) values.at[i] = activated(values.at[i] + bias.at[i], stage.then);
    store(row + output, values);
  }
}

}  // namespace

cudaError_t prepare(const Linear& stage, int rows, void* to, cudaStream_t stream) {
  const Prepare work{stage, to, std::size_t(prepared_columns(stage.matrix))};
  return with_format(stage.matrix.format, [&](auto format) {
    return launch(prepare_kernel<decltype(format)::value>, rows, block_threads, stream, work);
  });
}

cudaError_t widen(const Matrix& matrix, int first, int outputs, Half* to, cudaStream_t stream) {
  return launch(widen_kernel, outputs / block_warps, block_threads, stream,
                Widen{matrix, first, to, std::size_t(prepared_columns(matrix))});
}

cudaError_t finish(const Linear& stage, int rows, cudaStream_t stream) {
  return launch(finish_kernel, rows, block_threads, stream, stage);
}

}  // namespace gpt2::kernels::cuda
