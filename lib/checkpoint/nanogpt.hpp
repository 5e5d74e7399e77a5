// nanoGPT's ckpt.pt: a torch file that carries its own config, with torch's Linear layers.
#pragma once

#include "base/pickle.hpp"
#include "checkpoint/checkpoint.hpp"

namespace gpt2::checkpoint {

bool is_nanogpt(const pickle::Object& root);

/// Takes the settings, and shows the checkpoint's tensors as Hugging Face's model has them.
void adapt_nanogpt(const pickle::Object& root, Checkpoint& checkpoint);

}  // namespace gpt2::checkpoint
