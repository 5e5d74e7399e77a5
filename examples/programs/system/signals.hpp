// Ctrl-C only sets a flag, so that a program stops where its output is whole.
#pragma once

#include <chrono>

namespace cli {

/// Also turns a closed pipe and a file size limit from signals into failed writes.
void catch_signals();

/// From now on, closing the terminal or a request to terminate counts as a Ctrl-C that is never
/// forgotten. For a program that has work to save.
void catch_hangup();

bool interrupted() noexcept;

/// Whether Ctrl-C was pressed, which is then forgotten.
bool take_interrupt() noexcept;

/// Fails as `cancelled` after Ctrl-C.
void check_interrupt();

/// Sleeps. Fails as `cancelled` soon after Ctrl-C.
void pause_for(std::chrono::milliseconds time);

}  // namespace cli
