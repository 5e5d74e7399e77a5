// A batch that wants hidden states stops after each layer whose states are wanted, so that one
// buffer on the host serves them all. It also leaves out the layers that no row needs.
#pragma once

#include <optional>
#include <span>

#include "cuda/batch.hpp"

namespace gpt2::cuda {

class LayerWalk {
 public:
  static bool is_needed(std::span<const model::Row> rows, int layers);
  /// The pinned memory that it needs: the final norm, and a state for each row.
  static std::uint64_t floats(int rows, int width);

  LayerWalk(std::span<const model::Row> rows, int bucket, std::span<float> buffer)
      : rows_(rows), bucket_(bucket), buffer_(buffer) {}

  /// Stores the states that have arrived, and queues the layers up to the next stop. False if no
  /// layer is left. What it queued before must have finished.
  bool advance(Queue& queue, const Layout& layout, const Graphs& graphs) noexcept;

 private:
  std::span<const model::Row> rows_;
  int bucket_;
  std::span<float> buffer_;
  int done_ = -1;  ///< Layers so far. -1 is before the embedding.
};

}  // namespace gpt2::cuda
