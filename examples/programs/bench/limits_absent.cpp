// For MSVC, which lacks the inline assembly that keeps the probes from being optimised away.
#include "bench/machine.hpp"

namespace cli {

std::optional<Limits> measure_limits(const gpt2::Plan& /*plan*/) { return {}; }

}  // namespace cli
