// The names in a converted file. docs/convert.md has the layout, which a release never changes
// without a new version.
#pragma once

#include <string_view>

namespace gpt2::formats::converted {

inline constexpr std::string_view format = "libgpt2";
inline constexpr int version = 1;

/// How the header starts, in every version.
inline constexpr std::string_view signature = R"({"__metadata__":{"format":"libgpt2",)";

/// The first tensor: the CRC-32C of all bytes before it, then that of each later tensor.
inline constexpr std::string_view checksums = "checksums";
/// Before the name of each file that is kept as a tensor of bytes.
inline constexpr std::string_view file_prefix = "files/";

/// After the name of an int8 matrix.
inline constexpr std::string_view scales_suffix = ".scales";
inline constexpr std::string_view exact_suffix = ".exact";
inline constexpr std::string_view exact_inputs_suffix = ".exact_inputs";

inline constexpr int group_inputs = 128;
inline constexpr int exact_inputs = 16;

}  // namespace gpt2::formats::converted
