#pragma once

#include <filesystem>
#include <memory>

#include "engine/runtime.hpp"

namespace gpt2::engine {

/// Plans, refuses what cannot fit, and only then allocates and reads.
std::unique_ptr<Runtime> open_runtime(const std::filesystem::path& path, const Options& options);

}  // namespace gpt2::engine
