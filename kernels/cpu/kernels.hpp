// The CPU kernels: pointers and shapes in, arithmetic out.
//
// They are written once against the primitives in simd/, and compiled once for each instruction
// set. Every set gives the same bits: a vector is always 16 lanes, lanes run across outputs, and
// each output is summed in one order whatever the tile.
//
// This header is shared by all those builds, so it holds no function that a linker could merge.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gpt2::kernels {

constexpr int lanes = 16;
/// Weights are stored in panels of `lanes` outputs. A block's four panels lie in four long streams,
/// which draw more from memory than one stream or many short ones do.
constexpr int block_panels = 4;
constexpr int block_outputs = block_panels * lanes;
/// Inputs that are rotated together at int8, and share a scale.
constexpr int group_inputs = 128;
/// Inputs that an int8 matrix may keep in float.
constexpr int exact_inputs = 16;
constexpr int page_positions = lanes;

/// Most rows in one call of `multiply`.
constexpr int max_multiply_rows = 96;
/// The most groups of a split matrix.
constexpr int max_split_groups = 16;
/// Outputs of a split matrix whose low bits lie together.
constexpr int quarter_lanes = lanes / 4;
/// Rows of scratch that `attend` needs.
constexpr int score_rows = 6;

/// Marks a load in a tile that waits for memory. An instruction set may have its own form of that.
struct Streamed {};

enum class Format { int8, f16, f32 };

/// Packed weights. Stream s has panel s of each block, end to end. A panel holds, in order:
///   int8 with exact columns only: f16 [exact_inputs][lanes]
///   int8 only: f16 scales [groups][lanes], padded to a cache line
///   split only: float [lanes], the largest norm of a group's low bits; see bound.hpp
///   for each group: u8 [group_inputs / 4][lanes][4], or float [group_inputs][lanes]
///
/// A split matrix is at int8, and has only the high four bits of its weights in the panels. A byte
/// holds those of input i and, below them, those of input i + 64. The low four bits follow a
/// stream's last panel: u8 [blocks][groups][lanes / 4][16][4][4], with those of input i + 64 above
/// those of input i.
struct Matrix {
  Format format;
  int groups;
  const int* exact_columns;  ///< `exact_inputs` of them, -1 where unused; or null.
  std::byte* panels;
  std::size_t stream_bytes;
  std::size_t panel_bytes;
  std::size_t scales_offset;
  std::size_t groups_offset;
  bool split;
  std::size_t low_offset;  ///< From `panels` to the low bits.
};

struct QuantizedGroup {
  std::int8_t values[group_inputs];
  float scale;
  std::int32_t offset;  ///< Cancels the 128 that makes the weights unsigned.
  float norm;           ///< Of the values. Only for a split matrix.
};

/// Rows made ready for `multiply`. Only the pointers for the matrix's format are used.
struct Inputs {
  int rows;
  float* floats;              ///< [groups][rows][group_inputs]
  QuantizedGroup* quantized;  ///< [groups][rows]
  float* exact;               ///< [rows][exact_inputs]
};

/// Layer norm, or nothing if `gain` is null. Its vectors are padded to whole groups.
struct Norm {
  const float* gain;
  const float* bias;
  float epsilon;
};

enum class Then { store, add, gelu_tanh, gelu_erf, relu };

/// Some rows times some blocks of a matrix.
struct Product {
  int first_row;
  int rows;
  int first_block;
  int blocks;
  const float* bias;  ///< May be null.
  Then then;
  float* to;  ///< Output 0 of input row 0.
  std::size_t to_stride;
};

/// The cache of one attention head. Keys and values are read in turn, so each are a stream of
/// their own.
struct HeadCache {
  bool half;
  int head_size;
  std::byte* keys;    ///< [pages][head_size][page_positions]
  std::byte* values;  ///< [pages][page_positions][head_size padded to lanes]
};

/// A row's place in its text, and the pages that hold the text's keys and values.
struct Context {
  int position;
  const std::int32_t* pages;
};

/// Rows that attend together, so that the pages which they share are read once. Those of one text
/// have the same `pages`, and consecutive positions.
struct Queries {
  const float* from;
  std::size_t from_stride;
  int rows;
  const Context* contexts;
  float scale;
  float* scores;  ///< Scratch: [score_rows][positions padded to whole pages].
  float* to;
  std::size_t to_stride;
};

struct Tally {
  int count;
  float weight;
};

struct TargetScore {
  double log_sum_exp;  ///< A logit less this is a log-probability.
  int rank;
};

/// Rows of activations are padded to whole groups, and all other floats to whole vectors. The
/// padding may hold anything.
struct Kernels {
  const char* name;
  /// About how many multiply-adds one core does in a microsecond. It only sizes tiles.
  int int8_rate;
  int float_rate;

  /// Packs one group of one panel from [group_inputs][stride] floats.
  void (*pack)(const Matrix& matrix, int panel, int group, const float* from, std::size_t stride);
  /// Makes one block of a split matrix from the first block of a plain one.
  void (*split)(const Matrix& from, const Matrix& to, int block);
  /// Writes the weights of one output, padded to whole groups.
  void (*unpack)(const Matrix& matrix, int output, float* to);
  void (*prepare)(const Matrix& matrix, const Norm& norm, const float* from, int width,
                  const Inputs& to, int row);
  void (*multiply)(const Matrix& matrix, const Inputs& inputs, const Product& product);
  /// For a split matrix, from its high bits alone: no output of `multiply` is above what this
  /// writes.
  void (*bound)(const Matrix& matrix, const Inputs& inputs, const Product& product);
  /// `multiply` for a split matrix, on the `quarter_lanes` outputs from each of `firsts` in place
  /// of the product's blocks. It only stores, and adds no bias.
  void (*multiply_quarters)(const Matrix& matrix, const Inputs& inputs, const Product& product,
                            const int* firsts, int count);

  /// Stores rows that lie `stride` apart in one page, from `slot` on.
  void (*store_kv)(const HeadCache& cache, int page, int slot, int rows, const float* keys,
                   const float* values, std::size_t stride);
  void (*attend)(const HeadCache& cache, const Queries& queries);

  /// NaN if any value is not finite.
  float (*largest_magnitude)(const float* values, int count);
  /// The first index from `from` whose logit is above `floor`, or `count`.
  int (*find_above)(const float* logits, int from, int count, float floor);
  /// A bit for each of 32 logits, set unless it is below `floor`.
  std::uint32_t (*reaching)(const float* logits, float floor);
  /// Writes exp((logit - highest logit) * sharpness).
  void (*weigh)(const float* logits, int count, float sharpness, float* weights);
  /// Counts the logits that reach `floor`, and sums their weights.
  Tally (*tally)(const float* logits, const float* weights, int count, float floor);
  TargetScore (*score)(const float* logits, int count, int target);
  /// In bits, of the distribution that the logits give.
  float (*entropy)(const float* logits, int count);
  /// From about 1 up.
  double (*log)(double x);
};

namespace portable {
extern const Kernels table;
}
namespace avx2 {
extern const Kernels table;
}
namespace zen2 {
extern const Kernels table;
}
namespace avx_vnni {
extern const Kernels table;
}
namespace avx512 {
extern const Kernels table;
}
namespace neon {
extern const Kernels table;
}
namespace wasm {
extern const Kernels table;
}

}  // namespace gpt2::kernels
