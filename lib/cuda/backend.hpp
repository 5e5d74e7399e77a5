#pragma once

#include <memory>

#include "cuda/card.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"

namespace gpt2::cuda {

/// Makes no CUDA call until it is started. A `card` with no memory stands for an absent one, and
/// serves only to plan. Fails as `device` for a model that the kernels cannot run. `kernels`
/// convert the weights.
std::unique_ptr<model::Hardware> make_hardware(const Card& card, const model::Config& config,
                                               bool cudnn, const kernels::Kernels& kernels);

}  // namespace gpt2::cuda
