// nanoGPT's ckpt.pt: a torch file that carries its own config, with torch's Linear layers.
#pragma once

#include "formats/encodings/pickle.hpp"
#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {

bool is_nanogpt(const pickle::Object& root);

/// Takes the settings, and shows the checkpoint's tensors as Hugging Face's model has them.
void adapt_nanogpt(const pickle::Object& root, StateDict& checkpoint);

}  // namespace gpt2::formats
