#pragma once

#include <cstdlib>

/// A test describes the machine to the stand-ins through the environment.
inline int setting(const char* name, int otherwise = 0) {
  const char* value = std::getenv(name);
  return value != nullptr ? std::atoi(value) : otherwise;
}
