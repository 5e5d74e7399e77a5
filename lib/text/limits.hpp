#pragma once

#include <cstddef>
#include <cstdint>

namespace gpt2::text {

inline constexpr std::uint64_t max_file_bytes = 64 << 20;
inline constexpr int token_bits = 20;
/// The most tokens, merges or added tokens in a vocabulary. Every id is below it.
inline constexpr std::size_t max_entries = std::size_t{1} << token_bits;

}  // namespace gpt2::text
