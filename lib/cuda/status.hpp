#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "cuda/card.hpp"

namespace gpt2::cuda {

/// Unless `status` is success, fails with its cause and fix: as `out_of_memory` for a full card,
/// else as `device`. `doing` completes "while …".
void check(cudaError_t status, const Card& card, std::string_view doing);

/// After such an error, every CUDA call of the process fails until it restarts.
bool is_fatal(cudaError_t status) noexcept;

}  // namespace gpt2::cuda
