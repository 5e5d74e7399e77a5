// What this machine can do at best, to hold the engine's speed against.
#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "gpt2/options.hpp"

namespace cli {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

struct Limits {
  double read_bytes_per_second = 0;
  double f32_operations_per_second = 0;
  double int8_operations_per_second = 0;
};

/// The best of several tries, with the plan's threads and instructions, reading as many bytes as
/// its weights take. Nothing for a device that cannot be measured here.
std::optional<Limits> measure_limits(const gpt2::Plan& plan);

struct Probes {
  std::string_view device;  ///< As `Plan::device` names the path that uses these instructions.

  /// These work for a millisecond or so, and return the operations done: two for a multiply-add.
  double (*multiply_f32)();
  double (*multiply_int8)();
};

/// Null for a device that has none.
const Probes* find_probes(std::string_view device);

}  // namespace cli
