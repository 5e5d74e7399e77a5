#pragma once

#include <vector>

#include "kernels/cpu/kernels.hpp"

namespace gpt2::cpu {

/// The kernels that this processor can run, fastest first.
std::vector<const kernels::Kernels*> usable_kernels();

/// The fastest, or those that GPT2_ISA names. Fails if they cannot run here.
const kernels::Kernels& choose_kernels();

}  // namespace gpt2::cpu
