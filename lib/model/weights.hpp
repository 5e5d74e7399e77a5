// The one place where a checkpoint's tensors are matched to the model and their values checked.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/checkpoint.hpp"
#include "model/config.hpp"

namespace gpt2::model {

/// A tensor of the right shape. A vector is one row.
struct Weight {
  const checkpoint::Tensor* tensor = nullptr;
  int rows = 0;
  int columns = 0;
  bool transposed = false;  ///< Its rows are the tensor's columns, which lie in that order.

  /// Reads values from a place on, row after row. Fails, naming the tensor, on a value that is
  /// not finite or that `precision` cannot hold. Any thread may call it.
  void read(int row, int column, std::span<float> into, Precision precision) const;
};

struct Norm {
  Weight gain;
  Weight bias;
  float epsilon = 0;
};

/// What lies beside the int8 values of a converted matrix. The last two are the head's alone.
struct Quantized {
  const checkpoint::Tensor* scales = nullptr;
  const checkpoint::Tensor* exact = nullptr;
  const checkpoint::Tensor* exact_inputs = nullptr;

  explicit operator bool() const { return scales != nullptr; }
};

struct Matrix {
  Weight weight;
  bool row_per_output = false;  ///< Else one per input: whichever way reads the file in order.
  Quantized quantized = {};     ///< If set, it is read through quantized.hpp, not `Weight::read`.

  int inputs() const { return row_per_output ? weight.columns : weight.rows; }
  int outputs() const { return row_per_output ? weight.rows : weight.columns; }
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

/// The sizes that the tensors show, which are all but the heads. 0 where they do not.
ModelShape shape_of(const checkpoint::Checkpoint& checkpoint);

/// Whether it has both an embedding and a head, and they differ. Reads a few KB of each.
bool has_own_head(const checkpoint::Checkpoint& checkpoint, const Config& config);

/// Reads no values. The result points into `checkpoint`.
Weights find_weights(const checkpoint::Checkpoint& checkpoint, const Config& config);

}  // namespace gpt2::model
