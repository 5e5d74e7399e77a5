#pragma once

#include "formats/files/source.hpp"
#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {

/// Adds the state dict in a file that torch.save wrote, as a zip or in the older way. Each tensor
/// is known to lie within the source.
void read_torch(const Source& source, StateDict& state_dict);

}  // namespace gpt2::formats
