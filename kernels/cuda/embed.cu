// Each row's token and position, looked up and added. A block takes a row.
#include "kernels/cuda/operands.cuh"

namespace gpt2::kernels::cuda {
namespace {

template <Format F>
__global__ void __launch_bounds__(block_threads) embed_kernel(const Embed stage) {
  const Matrix& tokens = stage.tokens;
  const Row row = stage.rows[blockIdx.x];
  const float* position = stage.positions + std::size_t(row.position) * tokens.inputs;

  for (int column = 4 * thread_index(); column < tokens.columns; column += 4 * thread_count()) {
    Weights<F> weights;
    weights.fetch(tokens, row.token, column);
    Four values = weights.widened();
    if constexpr (F == Format::int8) values = unrotated(values);
    for (int k = 0; tokens.exact_from != nullptr && k < exact_inputs; ++k) {
      const float exact = to_float(tokens.exact[row.token * exact_inputs + k]);
      const int place = tokens.exact_from[k] - column;
      for (int i = 0; i < 4; ++i) values.at[i] = i == place ? exact : values.at[i];
    }
    for (int i = 0; i < 4; ++i) {
      values.at[i] = column + i < tokens.inputs ? values.at[i] + position[column + i] : 0;
    }
    store(stage.to.data + blockIdx.x * stage.to.stride + column, values);
  }
}

}  // namespace

cudaError_t embed(const Embed& stage, int rows, cudaStream_t stream) {
  return with_format(stage.tokens.format, [&](auto format) {
    return launch(embed_kernel<decltype(format)::value>, rows, row_threads(stage.tokens.columns),
                  stream, stage);
  });
}

}  // namespace gpt2::kernels::cuda
