#pragma once

#include <string_view>

namespace gpt2 {

inline constexpr std::string_view version = "0.1.0";

/// Names the CPU arithmetic. While it stays the same, so does every bit of every logit, and a
/// saved seed gives the same text.
inline constexpr int numerics_version = 1;

}  // namespace gpt2
