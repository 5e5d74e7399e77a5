// TensorFlow's checkpoints: PREFIX.index says where in PREFIX.data-… each tensor lies.
#pragma once

#include <string>

#include "formats/files/source.hpp"
#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {

/// Adds the tensors of OpenAI's model, and ignores all others. Each is known to lie within its
/// data file, if those are needed.
void read_tensorflow(const Folder& folder, const std::string& prefix, Need need,
                     StateDict& checkpoint);

}  // namespace gpt2::formats
