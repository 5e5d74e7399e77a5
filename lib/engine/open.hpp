#pragma once

#include <memory>

#include "base/source.hpp"
#include "engine/runtime.hpp"

namespace gpt2::engine {

/// Plans, refuses what cannot fit, and only then allocates and reads.
std::unique_ptr<Runtime> open_runtime(const Location& location, const Options& options);

}  // namespace gpt2::engine
