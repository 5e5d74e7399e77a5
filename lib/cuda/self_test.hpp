#pragma once

#include "model/backend.hpp"

namespace gpt2::cuda {

/// Runs a tiny model of the same kind on the card and on the CPU, in each way that an engine of
/// this capacity would. It takes less memory than that engine. Fails as `device` if the two differ.
void compare_with_cpu(const model::Hardware& gpu, const model::Config& config, Precision precision,
                      const model::Capacity& capacity, const kernels::Kernels& kernels);

}  // namespace gpt2::cuda
