// This process: its environment and its signals. posix/ and windows/ define the parts that differ.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <string>

namespace cli {

/// Empty where the variable is not set.
inline std::string environment(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

/// Ctrl-C calls `handler`, on any thread. A closed pipe and a file size limit become failed writes.
void on_interrupt(void (*handler)() noexcept);
/// Closing the terminal or a request to terminate calls `handler`, and the program goes on.
void on_hangup(void (*handler)() noexcept);

/// Whether arguments, variables and paths reach the program as the user wrote them.
bool keeps_any_name();

std::uint64_t process_id();
std::string home_folder();
std::uint64_t peak_resident_bytes();

/// From now on Ctrl-C only sets a flag, so that a program stops where its output is whole.
void catch_signals();

/// From now on, closing the terminal or a request to terminate counts as a Ctrl-C that is never
/// forgotten. For a program that has work to save.
void catch_hangup();

bool interrupted() noexcept;

/// Returns `interrupted()`, and forgets a Ctrl-C.
bool take_interrupt() noexcept;

/// Fails as `cancelled` after Ctrl-C.
void check_interrupt();

/// Sleeps. Fails as `cancelled` soon after Ctrl-C.
void pause_for(std::chrono::milliseconds time);

}  // namespace cli
