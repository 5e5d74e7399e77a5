#pragma once

#include <filesystem>
#include <string>

#include "hub/model_files.hpp"

namespace cli::hub {

/// Marks a download's folder, is its lock, and holds its commit.
constexpr const char* record_name = ".download";

/// True for a folder that `download` made, and may add to.
inline bool is_download(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::exists(folder / record_name, ignored);
}

/// Fetches the needed files that the folder lacks, all from the commit that its first came from.
/// A file gets its name only once it is checked, and the one that completes a part comes last, so
/// a folder that looks complete is complete.
void download(const std::string& repository, const std::filesystem::path& folder, Parts needed);

}  // namespace cli::hub
