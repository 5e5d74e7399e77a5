#pragma once

#include <memory>

#include "cuda/card.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"

namespace gpt2::cuda {

/// Leaves the card alone until it is started. For a card without memory, it can only plan. Fails as
/// `device` for a model that the CUDA kernels cannot run. `kernels` convert the weights.
std::unique_ptr<model::Hardware> make_hardware(const Card& card, const model::Config& config,
                                               bool cudnn, const kernels::Kernels& kernels);

}  // namespace gpt2::cuda
