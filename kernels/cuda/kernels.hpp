// The CUDA kernels: pointers and shapes in, arithmetic out. Each function queues one launch.
//
// All that changes from batch to batch is read from the card's memory, so that a launch can be
// replayed from a graph. Weights may be stored narrow, but all arithmetic is in f32.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace gpt2::kernels::cuda {

/// Inputs that are rotated together at int8, and share a scale. A warp takes four to a lane.
constexpr int group_inputs = 128;
/// Inputs that an int8 matrix may keep in float.
constexpr int exact_inputs = 16;
/// A matrix's outputs are padded to a multiple of this.
constexpr int block_outputs = 64;
constexpr int page_positions = 16;

/// Most rows of `multiply`. Beyond them arithmetic sets the pace, and cuBLAS does that better.
constexpr int few_rows = 8;
/// Most queries that share one pass over their text's keys and values.
constexpr int run_rows = 8;
constexpr int max_head_size = 256;
/// A cached key or value is padded to a multiple of this.
constexpr int cache_padding = 8;
constexpr int max_top = 128;

/// The bits of an f16.
using Half = std::uint16_t;

enum class Format { int8, f16, f32 };
enum class Then { store, add, gelu_tanh, gelu_erf, relu };

/// A row for each output. All padding is zero, here and in the activations.
struct Matrix {
  Format format;
  int inputs;
  int outputs;
  int columns;               ///< The inputs, padded to whole groups.
  void* values;              ///< [outputs][columns]; at int8, rotated
  Half* scales;              ///< At int8: [outputs][groups]
  Half* exact;               ///< [outputs][exact_inputs], or null
  std::int32_t* exact_from;  ///< The inputs that those are for, -1 where unused; or null
};

constexpr int padded_outputs(const Matrix& matrix) {
  return (matrix.outputs + block_outputs - 1) / block_outputs * block_outputs;
}

/// Layer norm, or nothing if `gain` is null.
struct Norm {
  const float* gain;
  const float* bias;
  float epsilon;
};

struct Activations {
  float* data;
  std::size_t stride;  ///< Whole groups.
};

struct Row {
  std::int32_t token;
  std::int32_t position;
  std::int32_t table;  ///< Where its text's page table starts. -1 if it only fills the batch.
  std::int32_t run;    ///< So many rows from this one on attend together. May be 0.
};

/// The rows of one text that cuDNN attends for.
struct LongRun {
  std::int32_t first_row;
  std::int32_t rows;
  std::int32_t positions;  ///< The last row's, and all before it.
  std::int32_t unused;
};

/// A row that goes through the head.
struct Wanted {
  std::int32_t row;
  std::int32_t target;       ///< -1 if it needs no summary.
  std::int32_t top;          ///< How many of the highest logits to find. At most the vocabulary.
  std::int32_t entropy = 0;  ///< 1 if it needs `Summary::weighted_gaps`.
};

struct Candidate {
  float logit;
  std::int32_t token;
};

struct Summary {
  float highest;
  float total;          ///< Of exp(logit - highest). NaN if any logit is not finite.
  float weighted_gaps;  ///< The sum of exp(logit - highest) (logit - highest), on request.
  float target_logit;
  std::int32_t rank;
  Candidate top[max_top];  ///< Highest first. A tie goes to the lower token.
};

struct Embed {
  Matrix tokens;
  const float* positions;  ///< [context][width]
  const Row* rows;
  Activations to;
};
cudaError_t embed(const Embed& stage, int rows, cudaStream_t stream);

struct Linear {
  Norm norm;
  Matrix matrix;
  const float* bias;  ///< May be null.
  Then then;
  Activations from;
  const Wanted* picked;  ///< The rows of `from` to take. Null takes them in order.
  Activations to;
};
/// The whole stage, for 1, 2, 4 or 8 rows.
cudaError_t multiply(const Linear& stage, int rows, cudaStream_t stream);

/// The length of the rows that `prepare` and `widen` write.
constexpr int prepared_columns(const Matrix& matrix) {
  return matrix.columns + (matrix.exact_from != nullptr ? exact_inputs : 0);
}
/// For more rows, what comes before cuBLAS's product. Writes f32 for an f32 matrix, else f16.
cudaError_t prepare(const Linear& stage, int rows, void* to, cudaStream_t stream);
/// Some outputs of an int8 matrix as f16, which cuBLAS can multiply.
cudaError_t widen(const Matrix& matrix, int first, int outputs, Half* to, cudaStream_t stream);
/// What comes after the product, in place: the bias and the activation.
cudaError_t finish(const Linear& stage, int rows, cudaStream_t stream);

struct Attention {
  int heads;
  int head_size;
  int cached_size;  ///< The same, padded.
  int pages;
  bool half;
  void* keys;    ///< [heads][pages][page_positions][cached_size]
  void* values;  ///< The same.
  float scale;
  const Row* rows;
  const std::int32_t* tables;
  Activations from;  ///< Queries, keys and values, side by side.
  Activations to;
};
/// Caches all rows' keys and values, and attends for the rows that are in runs.
cudaError_t attend(const Attention& stage, int rows, cudaStream_t stream);
/// Before and after cuDNN, whose rows are f16 [heads][head_size].
cudaError_t gather_queries(const Attention& stage, const LongRun* run, int rows, Half* to,
                           cudaStream_t stream);
cudaError_t scatter_results(const Attention& stage, const LongRun* run, int rows, Half* from,
                            cudaStream_t stream);

struct Summarise {
  Activations logits;
  int vocabulary;
  const Wanted* wanted;
  Summary* to;
};
cudaError_t summarise(const Summarise& stage, int rows, cudaStream_t stream);

}  // namespace gpt2::kernels::cuda
