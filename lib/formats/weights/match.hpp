// The one place where a checkpoint's tensors are matched to the model and their values checked.
#pragma once

#include "formats/weights/state_dict.hpp"
#include "model/config.hpp"
#include "model/weights.hpp"

namespace gpt2::formats {

/// The sizes that the tensors show, which are all but the heads. 0 where they do not.
ModelShape shape_of(const StateDict& state_dict);

/// Whether it has both an embedding and a head, and they differ. Reads a few KB of each.
bool has_own_head(const StateDict& state_dict, const model::Config& config);

/// Reads no values. The result points into `state_dict`.
model::Weights find_weights(const StateDict& state_dict, const model::Config& config);

}  // namespace gpt2::formats
