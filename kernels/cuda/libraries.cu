// What surrounds the libraries' kernels: cuBLAS's product, and cuDNN's attention. Unless a kernel
// says otherwise, a block takes a row.
#include "kernels/cuda/operands.cuh"

namespace gpt2::kernels::cuda {
namespace {

struct Prepare {
  Linear stage;
  void* to;
  std::size_t to_stride;
};

template <Format F, class Prepared>
__global__ void __launch_bounds__(block_threads) prepare_kernel(const Prepare work) {
  __shared__ Moments moments;
  const Matrix& matrix = work.stage.matrix;
  const Input input(work.stage, int(blockIdx.x));
  if (work.stage.norm.gain != nullptr && warp_index() == 0) {
    const Moments found = input.moments();
    if (lane_index() == 0) moments = found;
  }
  __syncthreads();

  Prepared* to = static_cast<Prepared*>(work.to) + blockIdx.x * work.to_stride;
  for (int column = 4 * thread_index(); column < matrix.columns; column += 4 * thread_count()) {
    store(to + column, input.four<F>(column, moments));
  }
  if (matrix.exact != nullptr && thread_index() < exact_inputs) {
    store(to + matrix.columns + thread_index(), input.exact(thread_index(), moments));
  }
}

struct Widen {
  Matrix matrix;
  int first;
  void* to;
  std::size_t to_stride;
};

/// A warp takes a row, since there are thousands and they are short.
template <Format F, class Wide>
__global__ void __launch_bounds__(block_threads) widen_kernel(const Widen work) {
  const Matrix& matrix = work.matrix;
  const int row = int(blockIdx.x) * block_warps + warp_index();
  const int output = work.first + row;
  Wide* to = static_cast<Wide*>(work.to) + row * work.to_stride;
  for (int column = 4 * lane_index(); column < matrix.columns; column += group_inputs) {
    Weights<F> weights;
    weights.fetch(matrix, output, column);
    store(to + column, weights.widened());
  }
  if (matrix.exact != nullptr && lane_index() < exact_inputs) {
    const Half exact = matrix.exact[output * exact_inputs + lane_index()];
    store(to + matrix.columns + lane_index(), to_float(exact));
  }
}

__global__ void __launch_bounds__(block_threads) finish_kernel(const Linear stage) {
  float* row = stage.to.data + blockIdx.x * stage.to.stride;
  for (int output = 4 * thread_index(); output < stage.matrix.outputs;
       output += 4 * thread_count()) {
    Four values = load<4>(row + output);
    const Four bias = load<4>(stage.bias + output);
    for (int i = 0; i < 4; ++i) values.at[i] = activated(values.at[i] + bias.at[i], stage.then);
    store(row + output, values);
  }
}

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
    const std::size_t page = head * stage.pages + stage.lists[positions / page_positions];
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

cudaError_t prepare(const Linear& stage, int rows, Operand to, cudaStream_t stream) {
  const Prepare work{stage, to.data, std::size_t(prepared_columns(stage.matrix))};
  // Only int8 differs from the other formats in its inputs.
  auto* kernel = to.half ? prepare_kernel<Format::f16, Half> : prepare_kernel<Format::f16, float>;
  if (stage.matrix.format == Format::int8) {
    kernel = to.half ? prepare_kernel<Format::int8, Half> : prepare_kernel<Format::int8, float>;
  }
  return launch(kernel, rows, row_threads(stage.matrix.columns), stream, work);
}

cudaError_t widen(const Matrix& matrix, int first, int outputs, Operand to, cudaStream_t stream) {
  auto* kernel = widen_kernel<Format::f16, float>;
  if (matrix.format == Format::int8) {
    kernel = to.half ? widen_kernel<Format::int8, Half> : widen_kernel<Format::int8, float>;
  }
  return launch(kernel, outputs / block_warps, block_threads, stream,
                Widen{matrix, first, to.data, std::size_t(prepared_columns(matrix))});
}

cudaError_t finish(const Linear& stage, int rows, cudaStream_t stream) {
  return launch(finish_kernel, rows, row_threads(stage.matrix.outputs), stream, stage);
}

cudaError_t gather_queries(const Attention& stage, const LongRun* run, int rows, Half* to,
                           cudaStream_t stream) {
  return launch(gather_kernel, rows, block_threads, stream, Transfer{stage, run, to});
}

cudaError_t scatter_results(const Attention& stage, const LongRun* run, int rows, Half* from,
                            cudaStream_t stream) {
  return launch(scatter_kernel, rows, block_threads, stream, Transfer{stage, run, from});
}

}  // namespace gpt2::kernels::cuda
