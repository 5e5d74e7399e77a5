// A matrix as plain rows, one for each output, for a converted file or a card. It packs as a load
// on the CPU would and undoes only the layout, so that all three hold the very same values.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/cpu/kernels.hpp"
#include "model/weights.hpp"

namespace gpt2::cpu {

class RowReader {
 public:
  /// At int8, the inputs with the largest `gains` stay in float. It may be null.
  RowReader(const kernels::Kernels& kernels, const model::Matrix& source, Precision precision,
            const model::Weight* gains);

  /// The most that one holds.
  static std::uint64_t memory_bytes(const model::Matrix& source, Precision precision);

  /// Empty if no input stays in float.
  const std::vector<int>& exact_inputs() const { return exact_inputs_; }

  /// The next block of outputs, which holds until the next call. At f16 and f32 it has only
  /// `values`, of that type.
  model::Int8Rows next();

 private:
  const kernels::Kernels& kernels_;
  const model::Matrix& source_;
  kernels::Matrix chunk_;
  std::vector<std::byte> panels_;
  std::vector<float> staging_;
  std::vector<int> exact_inputs_;
  int next_output_ = 0;
};

}  // namespace gpt2::cpu
