// What this machine can do at best, to hold the engine's speed against.
#pragma once

#include <optional>

#include "gpt2/options.hpp"

namespace cli {

struct Limits {
  double read_bytes_per_second = 0;
  double f32_operations_per_second = 0;
  double int8_operations_per_second = 0;
};

/// The best of several tries, with the plan's threads and instructions, reading as many bytes as
/// its weights take. Nothing for a device that cannot be measured here.
std::optional<Limits> measure_limits(const gpt2::Plan& plan);

}  // namespace cli
