// Adds LoRA's low-rank changes to weights as they are read, so that no merged matrix is ever held.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <shared_mutex>
#include <vector>

#include "formats/weights/tensor.hpp"
#include "model/weights.hpp"

namespace gpt2::formats {

/// The change at [row][column] is `scale` times the sum over k of left[k][row] * right[k][column].
struct LowRank {
  struct Factor {
    const Tensor* tensor = nullptr;  ///< Null stands for ones.
    bool rank_first = true;          ///< Else the tensor has a column for each k.
  };

  Factor left;
  Factor right;
  int rank = 0;
  float scale = 0;

  LowRank transposed() const { return {right, left, rank, scale}; }
};

/// Keeps the factors of the few matrices that are being read. It must outlive its sources.
class Merger {
 public:
  /// Each value is the same to the bit on any machine, however it is read.
  std::shared_ptr<const model::FloatSource> merged(const model::Weight& base,
                                                   const LowRank& change);

  int merged_count() const { return merged_count_; }
  std::uint64_t memory_bytes() const;

 private:
  class Merged;

  /// The right factor of one matrix, and the left factor for some of its rows.
  struct Slot {
    const Merged* owner = nullptr;
    int first_row = 0;
    std::vector<float> values;
  };

  int merged_count_ = 0;
  std::size_t slot_values_ = 0;
  std::shared_mutex mutex_;
  std::array<Slot, 4> slots_;
  std::size_t oldest_ = 0;
};

}  // namespace gpt2::formats
