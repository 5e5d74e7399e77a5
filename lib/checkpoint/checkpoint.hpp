// A checkpoint is a source of named tensors. Opening one reads headers, and no weights.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/source.hpp"
#include "checkpoint/tensor.hpp"

namespace gpt2::checkpoint {

/// The 1558M model has 628.
inline constexpr std::size_t max_tensors = 4096;
inline constexpr std::size_t max_name_bytes = 256;
inline constexpr std::size_t max_rank = 8;

struct Checkpoint {
  std::string name;  ///< What a message should call it.
  std::vector<std::unique_ptr<Source>> sources;
  std::vector<Tensor> tensors;

  /// The most that it held while it was opened.
  std::uint64_t memory_bytes() const;
};

Checkpoint open_checkpoint(const Folder& folder);

}  // namespace gpt2::checkpoint
