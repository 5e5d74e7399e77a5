#pragma once

#include <memory>

#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"
#include "model/stages.hpp"

namespace gpt2::cpu {

/// Starts no thread and takes no memory to speak of before it is laid out and loaded. `model` must
/// live until then.
std::unique_ptr<model::Backend> make_backend(const model::Network& model, Precision precision,
                                             int threads, const kernels::Kernels& kernels);

}  // namespace gpt2::cpu
