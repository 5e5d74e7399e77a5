// Python's regular expressions, as peft's settings use them to choose modules. std::regex would
// not do: a pattern from a file could overflow its stack, or take it exponential time.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

namespace gpt2::formats {

/// "transformer.h.255.attn.c_attn" is the longest name of a module.
inline constexpr std::size_t max_subject_bytes = 31;

/// Whether `pattern` matches all of `subject`, in time linear in the pattern. It may have classes,
/// groups, look-ahead, alternatives, anchors and repeats. Nothing if it has other syntax.
std::optional<bool> full_match(std::string_view pattern, std::string_view subject);

}  // namespace gpt2::formats
