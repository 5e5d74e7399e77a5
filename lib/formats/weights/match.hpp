// The one place where a checkpoint's tensors are matched to the model.
#pragma once

#include <string>
#include <vector>

#include "formats/weights/state_dict.hpp"
#include "model/config.hpp"
#include "model/weights.hpp"

namespace gpt2::formats {

struct Adapter;

/// Every size but the number of heads, from the tensors. A size that they do not show is 0.
ModelShape shape_of(const StateDict& state_dict);

/// Uses every tensor that can change the logits, or fails. `adapter` may be null. The result points
/// into both. Settles the config's `tied_head`, and its vocabulary if the adapter resized that.
model::Weights match_weights(StateDict& state_dict, Adapter* adapter, model::Config& config,
                             std::vector<std::string>& notices);

}  // namespace gpt2::formats
