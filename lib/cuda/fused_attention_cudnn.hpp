// The part of FusedAttention that needs cuDNN's headers, which a build may lack.
#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "cuda/fused_attention.hpp"

namespace gpt2::cuda {

std::unique_ptr<FusedAttention> make_cudnn_attention(const Card& card,
                                                     const FusedAttention::Shape& shape,
                                                     CUstream_st* stream);

/// Chooses and compiles the same kernel for a card that is not here, from cuDNN's JSON description
/// of it. Returns the bytes of workspace that the kernel takes.
std::uint64_t plan_cudnn_attention(const Card& card, const FusedAttention::Shape& shape,
                                   std::string_view properties);

}  // namespace gpt2::cuda
