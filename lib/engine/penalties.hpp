// The controls that change logits before they are sampled, as transformers defines them.
#pragma once

#include <limits>
#include <span>

#include "gpt2/request.hpp"

namespace gpt2::engine {

/// The logit of a token that must not come.
inline constexpr float never = -std::numeric_limits<float>::infinity();

/// Bias, repetition penalty and n-grams. `scratch` is at least as long as `seen`.
void apply_penalties(const Request& request, std::span<const Token> seen, std::span<float> logits,
                     std::span<float> scratch);

}  // namespace gpt2::engine
