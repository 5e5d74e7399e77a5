#pragma once

#include <span>

namespace cli {

using Arguments = std::span<const char* const>;

/// Runs a program's body. What it throws becomes a message and an exit status.
int run_program(int argc, const char* const* argv, void (*body)(Arguments)) noexcept;

}  // namespace cli
