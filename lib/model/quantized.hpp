// The matrices of a converted int8 file, as every back end reads them.
#pragma once

#include <cstddef>
#include <span>

#include "model/weights.hpp"

namespace gpt2::model {

/// Consecutive outputs of a matrix, laid out as in the file.
struct Int8Rows {
  int count = 0;
  std::span<std::byte> values;  ///< int8 [count][groups][128], rotated
  std::span<std::byte> scales;  ///< f16 [count][groups]
  std::span<std::byte> exact;   ///< f16 [count][16] for the head, else empty
};

/// Reads outputs from `first` on. Those beyond the matrix are zero. Fails, naming the tensor, on a
/// value that is not finite. Any thread may call it.
void read_int8_rows(const Matrix& matrix, int first, const Int8Rows& into);

/// The inputs that the head's `exact` weights are for, and -1 for unused places.
void read_exact_inputs(const Matrix& matrix, std::span<int> into);

}  // namespace gpt2::model
