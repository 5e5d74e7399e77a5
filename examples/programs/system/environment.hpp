#pragma once

#include <cstdlib>
#include <string>

namespace cli {

/// Empty where the variable is not set.
inline std::string environment(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here changes the environment.
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace cli
