#pragma once

#include "gpt2/request.hpp"

namespace cli {

/// Writes the text to the terminal, each token on a colour that deepens with its surprisal, and
/// then a legend.
void show_shaded(const gpt2::Scores& scores);

}  // namespace cli
