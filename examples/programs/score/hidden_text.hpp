#pragma once

#include <string_view>

namespace cli {

/// Warns of characters that look like others, or like nothing, and so change a score unnoticed.
/// They are still scored: they may be what is being studied.
void warn_of_hidden_characters(std::string_view text);

}  // namespace cli
