// The CUDA kernels: pointers and shapes in, arithmetic out. Each function queues one launch.
//
// Whatever changes from batch to batch is read from the card's memory, so a launch can be replayed
// from a graph. Weights may be stored narrow, but all arithmetic is in f32.
//
// Given `load_only` for a stream, a function has CUDA load its kernels, and launches nothing.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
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

/// Most rows of `multiply_few_rows`, and most rows whose attention is split.
constexpr int few_rows = 8;
/// The outputs that one block of `multiply_tiles` computes, and the most rows that it takes.
constexpr int tile_outputs = 32;
constexpr int tile_rows = 64;
/// Narrow stages are split until they have about this many blocks, which fill a large card.
constexpr int ample_blocks = 128;
/// Most blocks among which attention splits one head's positions.
constexpr int max_attention_parts = 8;
/// Most queries that share one pass over their text's keys and values.
constexpr int run_rows = 8;
constexpr int max_head_size = 256;
/// A cached key or value is padded to a multiple of this.
constexpr int cache_padding = 8;
constexpr int max_top = 128;
/// `summarise` gives a row 256 threads up to this vocabulary, and 1,024 beyond it.
constexpr int small_vocabulary = 2048;

constexpr std::nullptr_t load_only = nullptr;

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
  std::int32_t* exact_from;  ///< The input of each exact weight, -1 where unused; or null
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
  std::size_t stride;  ///< A multiple of `group_inputs`.
};

/// Scratch for blocks that share one result. Each leaves its part here, and the last to finish adds
/// the parts up in a fixed order.
struct Handoff {
  float* parts;
  unsigned* arrivals;  ///< A count for each result. It is zero between launches.
};

struct Row {
  std::int32_t token;
  std::int32_t position;
  std::int32_t table;  ///< Where its page table starts in the lists. -1 if it only pads the batch.
  std::int32_t run;    ///< How many rows attend together, starting with this one. May be 0.
};

/// The rows of one sequence that cuDNN attends for.
struct LongRun {
  std::int32_t first_row;
  std::int32_t rows;
  std::int32_t positions;  ///< The last row's position, plus one.
  std::int32_t unused;
};

/// A range of the batch's lists, which are one array of 32-bit words.
struct List {
  std::int32_t first;
  std::int32_t size;
};

/// Changes to a row's logits, in the order in which they apply.
struct Controls {
  List bias;  ///< Pairs of a token and a float.
  List seen;  ///< The tokens before the row's own.
  float repetition_penalty;
  std::int32_t no_repeat_ngram;
  List excluded;
  List mask;
};

/// A row that goes through the head.
struct Wanted {
  std::int32_t row;
  std::int32_t target;  ///< -1 if it needs no summary.
  std::int32_t top;     ///< How many of the highest logits to find, after the controls.
  std::int32_t tokens;  ///< Only tokens below this are candidates. It is at least `top`.
  Controls controls;
};

struct Candidate {
  float logit;
  std::int32_t token;
};

struct Summary {
  float highest;
  float total;  ///< Of exp(logit - highest). NaN if any logit is not finite.
  // These three are for a row that wants no candidates.
  float weighted_gaps;  ///< The sum of exp(logit - highest) (logit - highest), for the entropy.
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
  Handoff handoff;  ///< Has room for `tile_parts` times the padded outputs, for each row.
};
/// The whole stage, for 1, 2, 4 or 8 rows.
cudaError_t multiply_few_rows(const Linear& stage, int rows, cudaStream_t stream);
/// The whole stage, for up to `tile_rows` rows.
cudaError_t multiply_tiles(const Linear& stage, int rows, cudaStream_t stream);

/// Among how many blocks `multiply_tiles` splits the inputs. Each gets at least two groups.
constexpr int tile_parts(const Matrix& matrix) {
  const int blocks = padded_outputs(matrix) / tile_outputs;
  return std::max(1, std::min(ample_blocks / blocks, matrix.columns / group_inputs / 2));
}

/// The length of the rows that `prepare` and `widen` write.
constexpr int prepared_columns(const Matrix& matrix) {
  return matrix.columns + (matrix.exact_from != nullptr ? exact_inputs : 0);
}
/// Rows that cuBLAS can multiply, in f16 or f32.
struct Operand {
  void* data;
  bool half;
};
/// What comes before cuBLAS's product: the norm, and at int8 the rotation.
cudaError_t prepare(const Linear& stage, int rows, Operand to, cudaStream_t stream);
/// Copies some outputs of a matrix to a wider type.
cudaError_t widen(const Matrix& matrix, int first, int outputs, Operand to, cudaStream_t stream);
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
  const std::int32_t* lists;
  Activations from;  ///< Queries, keys and values, side by side.
  Activations to;
  /// How many blocks share a head when there are few rows. They take turns at `part_positions`.
  int parts;
  int part_positions;  ///< At most 256.
  Handoff handoff;     ///< Has room for `attention_part_floats` for each row, head and part.
};
/// A part's weighted values, its highest score and its total weight.
constexpr int attention_part_floats(int cached_size) { return cached_size + 2; }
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
  const Row* rows;
  const std::int32_t* lists;
  Activations scratch;  ///< A context for each row.
  Summary* to;
};
/// The controls change the logits in place.
cudaError_t summarise(const Summarise& stage, int rows, cudaStream_t stream);

/// How to draw a token from a summary's candidates.
struct Odds {
  float sharpness;     ///< One over the temperature.
  std::int32_t top_k;  ///< At most the number of candidates.
  float top_p;
  float min_p;
  float fraction;  ///< The random number.
};

struct Draw {
  const Summary* from;
  const Odds* odds;
  Row* to;
};
/// Draws a token from each summary, and makes it the token of the row with the same index.
cudaError_t draw(const Draw& stage, int rows, cudaStream_t stream);

}  // namespace gpt2::kernels::cuda
