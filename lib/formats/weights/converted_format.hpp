// The names in a converted file. docs/convert.md has the layout, which a release never changes
// without a new version.
#pragma once

#include <cstdint>
#include <string_view>

namespace gpt2::formats::converted {

inline constexpr std::string_view format = "libgpt2";
inline constexpr int version = 2;

/// How the header starts, in every version.
inline constexpr std::string_view signature = R"({"__metadata__":{"format":"libgpt2",)";

/// The first tensor: the CRC-32C of all bytes before it, then that of each later tensor.
inline constexpr std::string_view checksums = "checksums";
/// Before the name of each file that is kept as a tensor of bytes.
inline constexpr std::string_view file_prefix = "files/";

/// After the name of an int8 matrix. The first two are of version 1, which has no blocks.
inline constexpr std::string_view scales_suffix = ".scales";
inline constexpr std::string_view exact_suffix = ".exact";
inline constexpr std::string_view exact_inputs_suffix = ".exact_inputs";

/// An int8 matrix lies in blocks of so many outputs: their values, scales and exact weights.
inline constexpr int block_outputs = 64;
inline constexpr int group_inputs = 128;
inline constexpr int exact_inputs = 16;

/// What one output of an int8 matrix takes, with its scales and exact weights in f16.
constexpr std::int64_t int8_row_bytes(int groups, bool is_head) {
  return std::int64_t{groups} * (group_inputs + 2) + (is_head ? 2 * exact_inputs : 0);
}

}  // namespace gpt2::formats::converted
