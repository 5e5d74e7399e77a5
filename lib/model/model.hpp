#pragma once

#include <cstdint>
#include <vector>

#include "checkpoint/checkpoint.hpp"
#include "model/config.hpp"
#include "model/stages.hpp"

namespace gpt2::model {

/// All that a model's headers tell. Its files stay open while it lives, for the load.
struct Model {
  explicit Model(const Folder& folder)
      : config(read_config(folder)),
        checkpoint(checkpoint::open_checkpoint(folder)),
        stages(forward_pass(config, find_weights(checkpoint, config))) {}

  /// The most that it held while it was opened.
  std::uint64_t memory_bytes() const {
    return checkpoint.memory_bytes() + 3 * stages.capacity() * sizeof(Stage);
  }

  Config config;
  checkpoint::Checkpoint checkpoint;
  std::vector<Stage> stages;
};

}  // namespace gpt2::model
