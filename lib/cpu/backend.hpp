// The CPU back end, and the choice of kernels for this processor.
#pragma once

#include <memory>
#include <vector>

#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"

namespace gpt2::cpu {

/// What one core reads from memory in a microsecond, roughly.
inline constexpr std::int64_t bytes_per_microsecond = 8'000;

/// The kernels that this processor can run, fastest first.
std::vector<const kernels::Kernels*> usable_kernels();
/// The fastest, or those that GPT2_ISA names. Fails if they cannot run here.
const kernels::Kernels& choose_kernels();

std::unique_ptr<model::Hardware> make_hardware(const kernels::Kernels& kernels);

}  // namespace gpt2::cpu
