// The checkpoints of nanoGPT and build-nanogpt: torch files that carry their own config, and whose
// layers are torch's Linear.
#pragma once

#include "formats/encodings/pickle.hpp"
#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {

/// If the pickle is such a checkpoint, sets the state dict's origin and takes the settings.
void read_nanogpt_arguments(const pickle::Object& root, StateDict& state_dict);

/// Shows the tensors, which have their keys, as transformers' model has them.
void adapt_nanogpt(StateDict& state_dict);

}  // namespace gpt2::formats
