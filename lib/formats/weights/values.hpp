// Reads tensors' values for the model, and checks them.
#pragma once

#include <memory>
#include <span>

#include "formats/weights/state_dict.hpp"
#include "model/weights.hpp"

namespace gpt2::formats {

/// Fails, naming the tensor, if one of its `values` is not finite or is too large for `precision`.
void check_range(const Tensor& tensor, std::span<const float> values, Precision precision);

/// With `as_stored`, a matrix that lies column after column is read in that order. With
/// `may_have_gaps`, a read fails on the run of zeros that a missing part of a download leaves.
std::shared_ptr<const model::FloatSource> float_source(const Tensor& tensor, bool as_stored,
                                                       bool may_have_gaps);

/// The tensors of one int8 matrix in a converted file.
struct Int8Tensors {
  int inputs = 0;
  int outputs = 0;
  const Tensor* values = nullptr;
  const Tensor* scales = nullptr;  ///< Null if `values` holds whole blocks, and then so is `exact`.
  const Tensor* exact = nullptr;   ///< Only the head has this and the next.
  const Tensor* exact_inputs = nullptr;
};

std::shared_ptr<const model::Int8Source> int8_source(const Int8Tensors& tensors);

/// Compares every value of two float matrices of one shape.
bool same_values(const Tensor& a, const Tensor& b);
bool is_all_zeros(const Tensor& tensor);

/// A download that stops leaves zeros in a file of the right size. This looks for them in the used
/// tensors of files that have no checksums. The embedding's rows beyond `tokens` are padding.
void refuse_zero_filled(const StateDict& state_dict, int tokens);

}  // namespace gpt2::formats
