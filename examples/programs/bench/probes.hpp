// Loops that do nothing but multiply, as fast as an instruction set allows.
#pragma once

#include <string_view>

namespace cli {

struct Probes {
  std::string_view device;  ///< As `Plan::device` names the path that uses these instructions.

  /// These work for a millisecond or so, and return the operations done: two for a multiply-add.
  double (*multiply_f32)();
  double (*multiply_int8)();
};

/// Null for a device that has none.
const Probes* find_probes(std::string_view device);

}  // namespace cli
