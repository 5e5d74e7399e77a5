// A linear stage of up to 8 rows in one launch: norm, product, bias, and activation or residual.
//
// With few rows the cost is that of reading the weights, so each is read once, by the warp that
// owns its output. Every block works out the inputs for itself, which is cheaper than a launch.
#include "kernels/cuda/operands.cuh"

namespace gpt2::kernels::cuda {
namespace {

/// Groups of columns that a block covers at once. A GTX 1650 has 64 KiB of shared memory for each
/// multiprocessor, which is just too little for two blocks with 8 groups of 8 rows.
template <int Rows>
constexpr int block_groups = Rows == few_rows ? 6 : block_warps;

template <int Rows>
using SharedInputs = Four[Rows][block_groups<Rows> * warp_lanes];

/// A warp's outputs, for all rows. Each lane holds a part of every sum.
template <Format F, int Rows, int Outputs>
class WarpSums {
 public:
  static_assert(Rows * Outputs <= warp_lanes);

  /// Each of the first lanes will finish one result. Its bias and residual are fetched now, so that
  /// they have arrived by then.
  __device__ __forceinline__ explicit WarpSums(const Linear& stage)
      : stage_(stage), first_output_((int(blockIdx.x) * block_warps + warp_index()) * Outputs) {
    if (lane_index() >= Rows * Outputs) return;
    const int output = first_output_ + lane_index() % Outputs;
    to_ = stage.to.data + lane_index() / Outputs * stage.to.stride + output;
    if (stage.bias != nullptr) bias_ = stage.bias[output];
    if (stage.then == Then::add) residual_ = *to_;
  }

  __device__ __forceinline__ void fetch(int first_column) {
#pragma unroll
    for (int group = 0; group < block_groups<Rows>; ++group) {
      const int column = first_column + group * group_inputs + 4 * lane_index();
      if (column >= stage_.matrix.columns) break;
#pragma unroll
      for (int i = 0; i < Outputs; ++i) {
        weights_[group][i].fetch(stage_.matrix, first_output_ + i, column);
      }
    }
  }

  __device__ __forceinline__ void add(int first_column, const SharedInputs<Rows>& inputs) {
#pragma unroll
    for (int group = 0; group < block_groups<Rows>; ++group) {
      if (first_column + group * group_inputs >= stage_.matrix.columns) break;
#pragma unroll
      for (int i = 0; i < Outputs; ++i) {
        const Four weights = weights_[group][i].widened();
#pragma unroll
        for (int row = 0; row < Rows; ++row) {
          const Four& input = inputs[row][group * warp_lanes + lane_index()];
          sums_[row][i] = add_products(sums_[row][i], weights, input);
        }
      }
    }
  }

  __device__ __forceinline__ void add_exact(const Moments (&moments)[Rows]) {
    if (stage_.matrix.exact == nullptr || lane_index() >= exact_inputs) return;
    const Half* exact = stage_.matrix.exact + first_output_ * exact_inputs + lane_index();
#pragma unroll
    for (int row = 0; row < Rows; ++row) {
      const float input = Input(stage_, row).exact(lane_index(), moments[row]);
#pragma unroll
      for (int i = 0; i < Outputs; ++i) sums_[row][i] += to_float(exact[i * exact_inputs]) * input;
    }
  }

  __device__ __forceinline__ void write() const {
    float result = 0;
#pragma unroll
    for (int i = 0; i < Rows * Outputs; ++i) {
      const float sum = warp_sum(sums_[i / Outputs][i % Outputs]);
      if (i == lane_index()) result = sum;
    }
    if (to_ != nullptr) *to_ = residual_ + activated(result + bias_, stage_.then);
  }

 private:
  const Linear& stage_;
  int first_output_;
  float* to_ = nullptr;
  float bias_ = 0;
  float residual_ = 0;
  Weights<F> weights_[block_groups<Rows>][Outputs] = {};
  float sums_[Rows][Outputs] = {};
};

/// Blocks that share a multiprocessor's registers. Left to choose, ptxas spills to fit one more.
template <Format F, int Rows, int Outputs>
[[maybe_unused]] constexpr int resident_blocks =
    Rows == 1 && Outputs == 1 && F != Format::f32 ? 3 : 2;

template <Format F, int Rows, int Outputs>
__global__ void __launch_bounds__(block_threads, (resident_blocks<F, Rows, Outputs>))
    few_rows_kernel(const Linear stage) {
  __shared__ Moments moments[Rows];
  __shared__ SharedInputs<Rows> inputs;
  static_assert(2 * (sizeof moments + sizeof inputs) <= 64 << 10);

  WarpSums<F, Rows, Outputs> sums(stage);
  for (int first = 0; first < stage.matrix.columns; first += block_groups<Rows> * group_inputs) {
    sums.fetch(first);
    if (first == 0 && stage.norm.gain != nullptr && warp_index() < Rows) {
      const Moments found = Input(stage, warp_index()).moments();
      if (lane_index() == 0) moments[warp_index()] = found;
    }
    __syncthreads();  // The moments are written, and the previous inputs have been used.

    const int column = first + 4 * thread_index();
    if (warp_index() < block_groups<Rows> && column < stage.matrix.columns) {
#pragma unroll
      for (int row = 0; row < Rows; ++row) {
        inputs[row][thread_index()] = Input(stage, row).four<F>(column, moments[row]);
      }
    }
    __syncthreads();
    sums.add(first, inputs);
  }
  if constexpr (F == Format::int8) sums.add_exact(moments);
  sums.write();
}

template <Format F, int Rows, int Outputs>
cudaError_t multiply_as(const Linear& stage, cudaStream_t stream) {
  constexpr int outputs = block_warps * Outputs;
  static_assert(block_outputs % outputs == 0);
  // The padding is written too, since a row that overflowed may have left NaN there.
  return launch(few_rows_kernel<F, Rows, Outputs>, padded_outputs(stage.matrix) / outputs,
                block_threads, stream, stage);
}

template <Format F>
cudaError_t multiply_as(const Linear& stage, int rows, cudaStream_t stream) {
  // More outputs for each warp would need so many registers that only one block fits.
  constexpr int outputs = F == Format::f32 ? 1 : 2;
  switch (rows) {
    case 1:  // A layer needs a warp for each output to fill a large card. The head does not.
      return stage.picked == nullptr ? multiply_as<F, 1, 1>(stage, stream)
                                     : multiply_as<F, 1, (F == Format::f32 ? 1 : 4)>(stage, stream);
    case 2:
      return multiply_as<F, 2, 2>(stage, stream);
    case 4:
      return multiply_as<F, 4, outputs>(stage, stream);
    case few_rows:
      return multiply_as<F, few_rows, outputs>(stage, stream);
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace

cudaError_t multiply_few_rows(const Linear& stage, int rows, cudaStream_t stream) {
  return with_format(stage.matrix.format, [&](auto format) {
    return multiply_as<decltype(format)::value>(stage, rows, stream);
  });
}

}  // namespace gpt2::kernels::cuda
