#pragma once

#include <sstream>
#include <string>

namespace gpt2::emulator {

[[noreturn]] void abort_with(const std::string& message);

/// Reports a broken rule and ends the process, since the code under test could swallow an error.
template <class... Parts>
[[noreturn]] void violation(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  abort_with(message.str());
}

}  // namespace gpt2::emulator
