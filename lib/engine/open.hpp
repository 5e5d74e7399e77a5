#pragma once

#include "engine/runtime.hpp"
#include "formats/files/source.hpp"

namespace gpt2::engine {

/// Plans, refuses what cannot fit, and only then allocates and reads.
Loaded load(const Location& location, const Options& options);

}  // namespace gpt2::engine
