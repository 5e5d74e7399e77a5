// GPT-2's weights by name and shape. A back end reads their values while it loads.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "gpt2/options.hpp"

namespace gpt2::model {

/// Consecutive outputs of an int8 matrix, laid out as in a converted file.
struct Int8Rows {
  int count = 0;
  std::span<std::byte> values;  ///< int8 [count][groups][128], rotated
  std::span<std::byte> scales;  ///< f16 [count][groups]
  std::span<std::byte> exact;   ///< f16 [count][16] for the head, else empty
};

/// Where a weight's values come from. Any thread may read them. A read fails, and names the tensor,
/// if a value is not finite or is too large for `precision`.
class FloatSource {
 public:
  virtual ~FloatSource() = default;
  virtual void read(std::uint64_t first, std::span<float> into, Precision precision) const = 0;
};

/// The same for a matrix that is already rounded to int8.
class Int8Source {
 public:
  virtual ~Int8Source() = default;
  /// Reads the block of outputs that starts at `first`. Those beyond the matrix are zero.
  virtual void read(int first, const Int8Rows& into) const = 0;
  /// The inputs that the head's `exact` weights are for, and -1 for unused places.
  virtual void read_exact_inputs(std::span<int> into) const = 0;
};

/// A vector is one row.
struct Weight {
  std::shared_ptr<const FloatSource> source;
  int rows = 0;
  int columns = 0;
  std::uint64_t offset = 0;  ///< Where it starts in its file.

  /// Reads values from a place on, row after row.
  void read(int row, int column, std::span<float> into, Precision precision) const {
    source->read(std::uint64_t(row) * columns + column, into, precision);
  }
};

struct Norm {
  Weight gain;
  Weight bias;
  float epsilon = 0;
};

struct Matrix {
  Weight weight;
  bool row_per_output = false;  ///< Else one per input: whichever way reads the file in order.
  std::shared_ptr<const Int8Source> quantized = {};  ///< If set, `weight` has only the shape.

  int inputs() const { return row_per_output ? weight.columns : weight.rows; }
  int outputs() const { return row_per_output ? weight.rows : weight.columns; }
  bool is_same_as(const Matrix& other) const {
    return weight.source == other.weight.source && quantized == other.quantized;
  }
};

struct Affine {
  Matrix matrix;
  Weight bias;
};

struct Layer {
  Norm ln_1;
  Affine c_attn;
  Affine attn_proj;
  Norm ln_2;
  Affine c_fc;
  Affine mlp_proj;
};

struct Weights {
  Matrix tokens;
  Weight positions;
  std::vector<Layer> layers;
  Norm ln_f;
  Matrix head;  ///< The same tensor as `tokens` if the head is tied.
};

}  // namespace gpt2::model
