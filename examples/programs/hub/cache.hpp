// The cache that Hugging Face's own tools fill. It is only read here.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "hub/model_files.hpp"

namespace cli::hub {

std::filesystem::path cache_folder();

/// The snapshot of the main branch, if it has every needed file.
std::optional<std::filesystem::path> find_in_cache(const std::string& repository, Parts needed);

}  // namespace cli::hub
