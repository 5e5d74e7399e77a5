// Weights from the checkpoint to the card, through the host a small chunk at a time.
#pragma once

#include <cstdint>
#include <functional>

#include "cuda/layout.hpp"
#include "cuda/session.hpp"
#include "kernels/cpu/kernels.hpp"

namespace gpt2::cuda {

/// The most of the host's memory that `upload` holds.
std::uint64_t upload_bytes(const Cargo& cargo, Precision precision);

void upload(Cargo cargo, Precision precision, const Session& session,
            const kernels::Kernels& kernels, const std::function<void(double)>& progress);

}  // namespace gpt2::cuda
