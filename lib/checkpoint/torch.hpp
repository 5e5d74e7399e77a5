#pragma once

#include "base/source.hpp"
#include "checkpoint/checkpoint.hpp"

namespace gpt2::checkpoint {

/// Adds the state dict in a file that torch.save wrote, as a zip or in the older way. Each tensor
/// is known to lie within the source.
void read_torch(const Source& source, Checkpoint& checkpoint);

}  // namespace gpt2::checkpoint
