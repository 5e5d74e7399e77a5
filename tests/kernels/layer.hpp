#pragma once

#include <vector>

#include "base/processor.hpp"
#include "base/units.hpp"
#include "cpu/backend.hpp"
#include "cpu/packer.hpp"
#include "kernels/numbers.hpp"

namespace gpt2::kernels::simde_vnni {
extern const Kernels table;
}

namespace gpt2::test {

using kernels::group_inputs;
using kernels::Kernels;
using kernels::Then;

/// Static, since not every file that includes this is told of SIMDe.
[[maybe_unused]] static std::vector<const Kernels*> testable_kernels() {
  std::vector<const Kernels*> all = cpu::usable_kernels();
#ifdef GPT2_WITH_SIMDE
  if (processor().avx2) all.push_back(&kernels::simde_vnni::table);
#endif
  return all;
}

/// A packed matrix, with all that it takes to multiply by it.
class Layer {
 public:
  Layer(const Kernels& kernels, Precision precision, int inputs, const std::vector<float>& weights,
        std::vector<int> exact_columns = {})
      : kernels_(kernels),
        inputs_(inputs),
        outputs_(int(weights.size()) / inputs),
        in_stride_(round_up(inputs, group_inputs)),
        out_stride_(round_up(outputs_, kernels::block_outputs)),
        exact_columns_(std::move(exact_columns)),
        matrix_(cpu::matrix_layout(inputs, outputs_, precision, !exact_columns_.empty())),
        panels_(cpu::bytes_of(matrix_)) {
    matrix_.panels = panels_.data();
    if (!exact_columns_.empty()) {
      exact_columns_.resize(kernels::exact_inputs, -1);
      matrix_.exact_columns = exact_columns_.data();
    }
    std::vector<float> padded = spread(weights, outputs_, out_stride_, 0);
    padded.resize(std::size_t(in_stride_) * out_stride_);
    for (int output = 0; output < out_stride_; output += kernels::lanes) {
      for (int group = 0; group < matrix_.groups; ++group) {
        kernels.pack(matrix_, output / kernels::lanes, group,
                     &padded[group * group_inputs * out_stride_ + output], out_stride_);
      }
    }
  }

  void set_norm(const std::vector<float>& gain, const std::vector<float>& bias) {
    gain_ = spread(gain, inputs_, in_stride_);
    shift_ = spread(bias, inputs_, in_stride_);
  }

  /// The plain int8 weight of an input that has been rotated.
  std::uint8_t& stored_weight(int output, int input) {
    std::byte* panel = cpu::panel_of(matrix_, output / kernels::block_outputs,
                                     output / kernels::lanes % kernels::block_panels);
    const int place = input / 4 * 4 * kernels::lanes + output % kernels::lanes * 4 + input % 4;
    return reinterpret_cast<std::uint8_t*>(panel + matrix_.groups_offset)[place];
  }

  void split() {
    kernels::Matrix planes = cpu::split_layout(matrix_);
    std::vector<std::byte> bytes(cpu::bytes_of(planes));
    planes.panels = bytes.data();
    for (int block = 0; block < out_stride_ / kernels::block_outputs; ++block) {
      kernels_.split(cpu::from_block(matrix_, block), planes, block);
    }
    matrix_ = planes;
    panels_ = std::move(bytes);
  }

  /// Calls `kernel(matrix, inputs, product)`. The outputs start as ones.
  template <class Kernel>
  std::vector<float> run(const std::vector<float>& x, Kernel kernel) const {
    const int rows = int(x.size()) / inputs_;
    const std::vector<float> from = spread(x, inputs_, in_stride_);
    std::vector<float> floats(from.size());
    std::vector<kernels::QuantizedGroup> quantized(std::size_t(rows) * matrix_.groups);
    std::vector<float> exact(std::size_t(rows) * kernels::exact_inputs, poison);
    const kernels::Inputs inputs{rows, floats.data(), quantized.data(), exact.data()};
    const kernels::Norm norm{gain_.empty() ? nullptr : gain_.data(), shift_.data(), 1e-5F};
    for (int row = 0; row < rows; ++row) {
      kernels_.prepare(matrix_, norm, &from[row * in_stride_], inputs_, inputs, row);
    }
    std::vector<float> to(std::size_t(rows) * out_stride_, 1);
    kernel(matrix_, inputs,
           kernels::Product{0, rows, 0, out_stride_ / kernels::block_outputs, nullptr, Then::store,
                            to.data(), std::size_t(out_stride_)});
    return squeeze(to, outputs_, out_stride_);
  }

  std::vector<float> apply(const std::vector<float>& x, const std::vector<float>& bias,
                           Then then = Then::store) const {
    const std::vector<float> padded = spread(bias, outputs_, out_stride_);
    return run(x, [&](const kernels::Matrix& matrix, const kernels::Inputs& inputs,
                      kernels::Product product) {
      product.bias = padded.data();
      product.then = then;
      kernels_.multiply(matrix, inputs, product);
    });
  }

  /// [outputs][inputs]
  std::vector<float> unpacked() const {
    std::vector<float> rows(std::size_t(outputs_) * in_stride_);
    for (int i = 0; i < outputs_; ++i) kernels_.unpack(matrix_, i, &rows[i * in_stride_]);
    return squeeze(rows, inputs_, in_stride_);
  }

 private:
  const Kernels& kernels_;
  int inputs_;
  int outputs_;
  int in_stride_;
  int out_stride_;
  std::vector<int> exact_columns_;
  kernels::Matrix matrix_;
  std::vector<std::byte> panels_;
  std::vector<float> gain_;
  std::vector<float> shift_;
};

}  // namespace gpt2::test
