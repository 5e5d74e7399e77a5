// What each system knows about this process. posix/ and windows/ define it.
#pragma once

#include <cstdint>
#include <string>

namespace cli {

/// Ctrl-C calls `handler`, on any thread. A closed pipe and a file size limit become failed writes.
void on_interrupt(void (*handler)() noexcept);
/// Closing the terminal or a request to terminate calls `handler`, and the program goes on.
void on_hangup(void (*handler)() noexcept);

/// Whether arguments, variables and paths reach the program as the user wrote them.
bool keeps_any_name();

std::uint64_t process_id();
std::string home_folder();
std::uint64_t peak_resident_bytes();

}  // namespace cli
