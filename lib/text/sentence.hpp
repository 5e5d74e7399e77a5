#pragma once

#include <string_view>

namespace gpt2::text {

/// Whether a sentence ends between `before` and `next`. Only what follows can tell: the stop in
/// "3.5" ends nothing, and nor does the one in `"Halt!" he said`.
bool sentence_ends(std::string_view before, std::string_view next) noexcept;

}  // namespace gpt2::text
