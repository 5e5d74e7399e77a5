// A linear stage of up to 64 rows in one launch: norm, product, bias, and activation or residual.
//
// A block takes 32 outputs for all rows, so each weight is read once, as it is stored. For one
// group of columns at a time, the block puts plain f32 weights and normed inputs into shared
// memory, and each thread multiplies four rows with four outputs. It needs no tensor cores.
#include "kernels/cuda/operands.cuh"

namespace gpt2::kernels::cuda {
namespace {

constexpr int group_fours = group_inputs / 4;
/// A line is one group of one row or output. Eight neighbouring lanes bring it to shared memory.
constexpr int line_lanes = 8;
constexpr int lane_fours = group_fours / line_lanes;
constexpr int block_lines = block_threads / line_lanes;
static_assert(block_lines == tile_outputs);
/// A warp multiplies so many rows with all outputs. Warps with the same rows divide the columns.
constexpr int warp_rows = 16;

template <int Count>
struct Lines {
  /// Each line's order is permuted, so that one column of eight lines lies in different banks.
  __device__ __forceinline__ Four& at(int line, int four) { return fours[line][four ^ line % 8]; }

  Four fours[Count][group_fours];
};

template <int Rows>
union TileMemory {
  static constexpr int slices = block_warps * warp_rows / Rows;
  struct Operands {
    Lines<tile_outputs> weights;
    Lines<Rows> inputs;
  };

  Operands operands;
  float sums[slices][Rows][tile_outputs];
  bool is_last;
};

__device__ __forceinline__ int own_line() { return thread_index() / line_lanes; }
/// Which four of its line a lane holds as its `i`th.
__device__ __forceinline__ int own_four(int i) {
  return thread_index() % line_lanes + i * line_lanes;
}

/// A thread's share of the block's weights, on their way to shared memory.
template <Format F>
class WeightLine {
 public:
  __device__ __forceinline__ explicit WeightLine(const Matrix& matrix)
      : matrix_(matrix), output_(int(blockIdx.x) * tile_outputs + own_line()) {}

  __device__ __forceinline__ void fetch(int first_column) {
#pragma unroll
    for (int i = 0; i < lane_fours; ++i) {
      weights_[i].fetch(matrix_, output_, first_column + 4 * own_four(i));
    }
  }

  __device__ __forceinline__ void share(int first_column, Lines<tile_outputs>& to) const {
    Pack<float, 4 * lane_fours> values;
#pragma unroll
    for (int i = 0; i < lane_fours; ++i) {
      const Four wide = weights_[i].widened();
      for (int k = 0; k < 4; ++k) values.at[4 * i + k] = wide.at[k];
    }
    if constexpr (F == Format::int8) values = unrotated(values);
#pragma unroll
    for (int i = 0; i < lane_fours; ++i) {
      const float* four = &values.at[4 * i];
      to.at(own_line(), own_four(i)) = {{four[0], four[1], four[2], four[3]}};
    }
    if (F != Format::int8 || matrix_.exact == nullptr) return;

    __syncwarp();  // An exact weight replaces one that another lane wrote.
    for (int k = thread_index() % line_lanes; k < exact_inputs; k += line_lanes) {
      const int place = matrix_.exact_from[k] - first_column;
      if (place < 0 || place >= group_inputs) continue;
      to.at(own_line(), place / 4).at[place % 4] =
          to_float(matrix_.exact[output_ * exact_inputs + k]);
    }
  }

 private:
  const Matrix& matrix_;
  int output_;
  Weights<F> weights_[lane_fours];
};

/// The same for one row of inputs. Lines beyond the last row repeat it, and their sums are dropped.
class InputLine {
 public:
  __device__ __forceinline__ InputLine(const Linear& stage, int line, int rows)
      : input_(stage, min(line, rows - 1)), line_(line) {
    if (stage.norm.gain != nullptr) moments_ = input_.moments<line_lanes>();
  }

  __device__ __forceinline__ void fetch(int first_column) {
#pragma unroll
    for (int i = 0; i < lane_fours; ++i) values_[i] = input_.raw<4>(first_column + 4 * own_four(i));
  }

  template <int Rows>
  __device__ __forceinline__ void share(int first_column, Lines<Rows>& to) const {
    if (line_ >= Rows) return;
#pragma unroll
    for (int i = 0; i < lane_fours; ++i) {
      const int column = first_column + 4 * own_four(i);
      to.at(line_, own_four(i)) = input_.normed(values_[i], column, moments_);
    }
  }

 private:
  Input input_;
  int line_;
  Moments moments_ = {};
  Four values_[lane_fours];
};

/// A thread's sums for four rows and four outputs, over its warp's slice of each group.
template <int Rows>
class ThreadSums {
 public:
  __device__ __forceinline__ void add(typename TileMemory<Rows>::Operands& from) {
    constexpr int slice_fours = group_fours / TileMemory<Rows>::slices;
#pragma unroll 2
    for (int step = 0; step < slice_fours; ++step) {
      const int four = slice() * slice_fours + step;
      Four weights[4];
#pragma unroll
      for (int j = 0; j < 4; ++j) weights[j] = from.weights.at(output(j), four);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const Four input = from.inputs.at(row(i), four);
#pragma unroll
        for (int j = 0; j < 4; ++j) sums_[i][j] = add_products(sums_[i][j], weights[j], input);
      }
    }
  }

  __device__ __forceinline__ void share(TileMemory<Rows>& to) const {
#pragma unroll
    for (int i = 0; i < 16; ++i) to.sums[slice()][row(i / 4)][output(i % 4)] = sums_[i / 4][i % 4];
  }

 private:
  static constexpr int row_warps = Rows / warp_rows;

  __device__ __forceinline__ static int slice() { return warp_index() / row_warps; }
  __device__ __forceinline__ static int row(int i) {
    return warp_index() % row_warps * warp_rows + lane_index() / 8 + 4 * i;
  }
  __device__ __forceinline__ static int output(int j) { return lane_index() % 8 + 8 * j; }

  float sums_[4][4] = {};
};

struct Tiles {
  Linear stage;
  int rows;
};

/// Adds up the slices, and then the parts if there are several. A lane takes an output.
template <int Rows>
__device__ __forceinline__ void write_results(const Tiles& work, TileMemory<Rows>& shared) {
  const Linear& stage = work.stage;
  const int output = int(blockIdx.x) * tile_outputs + lane_index();
  const int parts = int(gridDim.z);
  const auto part_of = [&](int row, int part) {
    return stage.handoff.parts + (row * parts + part) * gridDim.x * tile_outputs + output;
  };
  const auto write = [&](int row, float sum) {
    float* to = stage.to.data + row * stage.to.stride + output;
    if (stage.bias != nullptr) sum += stage.bias[output];
    *to = stage.then == Then::add ? *to + sum : activated(sum, stage.then);
  };

  for (int row = warp_index(); row < work.rows; row += block_warps) {
    float sum = 0;
    for (const auto& slice : shared.sums) sum += slice[row][lane_index()];
    if (parts == 1) {
      write(row, sum);
    } else {
      *part_of(row, int(blockIdx.z)) = sum;
    }
  }
  if (parts == 1 || !is_last_to_arrive(stage.handoff.arrivals + blockIdx.x, parts, shared.is_last))
    return;
  for (int row = warp_index(); row < work.rows; row += block_warps) {
    float sum = 0;
    for (int part = 0; part < parts; ++part) sum += __ldcg(part_of(row, part));
    write(row, sum);
  }
}

template <Format F, int Rows>
__global__ void __launch_bounds__(block_threads, (Rows > block_lines ? 1 : 2))
    tiles_kernel(const Tiles work) {
  __shared__ TileMemory<Rows> shared;
  constexpr bool two_lines = Rows > block_lines;
  const Linear& stage = work.stage;
  const int stride = int(gridDim.z) * group_inputs;
  int first = int(blockIdx.z) * group_inputs;

  WeightLine<F> weights(stage.matrix);
  weights.fetch(first);
  InputLine inputs(stage, own_line(), work.rows);
  InputLine more_inputs =
      two_lines ? InputLine(stage, own_line() + block_lines, work.rows) : inputs;
  inputs.fetch(first);
  if (two_lines) more_inputs.fetch(first);

  ThreadSums<Rows> sums;
  for (; first < stage.matrix.columns; first += stride) {
    weights.share(first, shared.operands.weights);
    inputs.share(first, shared.operands.inputs);
    if (two_lines) more_inputs.share(first, shared.operands.inputs);
    __syncthreads();
    // The next group arrives while this one is multiplied.
    if (const int next = first + stride; next < stage.matrix.columns) {
      weights.fetch(next);
      inputs.fetch(next);
      if (two_lines) more_inputs.fetch(next);
    }
    sums.add(shared.operands);
    __syncthreads();  // The operands have been used.
  }
  sums.share(shared);
  __syncthreads();
  write_results(work, shared);
}

}  // namespace

cudaError_t multiply_tiles(const Linear& stage, int rows, cudaStream_t stream) {
  if (rows > tile_rows) return cudaErrorInvalidValue;
  // The padding is written too, since a row that overflowed may have left NaN there.
  const dim3 blocks(padded_outputs(stage.matrix) / tile_outputs, 1, tile_parts(stage.matrix));
  return with_format(stage.matrix.format, [&](auto format) {
    constexpr Format stored = decltype(format)::value;
    auto* kernel = tiles_kernel<stored, tile_rows>;
    if (rows <= 32) kernel = rows <= 16 ? tiles_kernel<stored, 16> : tiles_kernel<stored, 32>;
    return launch(kernel, blocks, block_threads, stream, Tiles{stage, rows});
  });
}

}  // namespace gpt2::kernels::cuda
