// TensorFlow's checkpoints: PREFIX.index says where in PREFIX.data-… each tensor lies.
#pragma once

#include <string>

#include "formats/files/source.hpp"
#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {

/// Adds all tensors but the optimizer's. Each is known to lie within its
/// data file, if those are needed.
void read_tensorflow(const Folder& folder, const std::string& prefix, Need need,
                     StateDict& state_dict);

}  // namespace gpt2::formats
