#pragma once

#include <filesystem>
#include <string>

#include "hub/model_files.hpp"

namespace cli::hub {

/// Fetches the needed files that the folder lacks, all from the commit that its first came from.
/// They get their names together, once all are checked, so a broken download is never a model.
///
/// `optional` says that the caller has a copy to go on with, so an unreachable hub is tried once.
void download(const std::string& repository, const std::filesystem::path& folder, Parts needed,
              bool optional);

}  // namespace cli::hub
