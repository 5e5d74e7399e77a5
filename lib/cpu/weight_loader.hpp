// Where each weight lies in the arena, and how it gets there.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/arena.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/weights.hpp"

namespace gpt2::cpu {

class WeightLoader {
 public:
  /// `in_order` reads on one thread, by rising offset.
  WeightLoader(const kernels::Kernels& kernels, Precision precision, int threads, bool in_order)
      : kernels_(kernels),
        precision_(precision),
        threads_(in_order ? 1 : threads),
        in_order_(in_order) {}

  /// Each of these finds room, and notes what `load` must put there. Floats stay f32, and are
  /// padded to whole groups.
  const float* place(const model::Weight& weight, Arena& arena);
  kernels::Norm place(const model::Norm& norm, Arena& arena);
  /// A matrix that was placed before is not placed again. `outliers_from` marks the head. At int8,
  /// the inputs to which it gives the largest gains stay in float, and the matrix may be split.
  kernels::Matrix place(const model::Matrix& matrix, Arena& arena,
                        const model::Norm* outliers_from = nullptr);
  /// Scratch for `load`, which it takes for itself and frees again.
  std::uint64_t staging_bytes() const;

  void load(const std::function<void(double)>& progress);

 private:
  class Run;

  struct Floats {
    model::Weight source;
    std::span<float> to;
  };
  struct Packed {
    model::Matrix source;
    kernels::Matrix to;
    model::Weight gains;
    std::span<int> exact_columns;
  };

  const kernels::Kernels& kernels_;
  Precision precision_;
  int threads_;
  bool in_order_;
  std::vector<Floats> floats_;
  std::vector<Packed> matrices_;
};

}  // namespace gpt2::cpu
