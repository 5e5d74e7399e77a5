// Ctrl-C only sets a flag, so that a program stops where its output is whole.
#pragma once

#include <chrono>

namespace cli {

/// Also turns a closed pipe and a file size limit from signals into failed writes.
void catch_signals();

bool interrupted() noexcept;

/// Whether Ctrl-C was pressed, which is then forgotten.
bool take_interrupt() noexcept;

/// Fails as `cancelled` after Ctrl-C.
void check_interrupt();

/// Sleeps, then checks for Ctrl-C.
void pause_for(std::chrono::milliseconds time);

}  // namespace cli
