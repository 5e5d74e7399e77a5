#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "hub/model_files.hpp"

namespace cli {

/// Where the model called `name` is: at that path; else under `models_dir`; else, for a known name
/// or owner/name, in Hugging Face's cache; else downloaded into `models_dir`, unless a reason not
/// to download is given.
std::filesystem::path find_model(const std::string& name, const std::filesystem::path& models_dir,
                                 Parts needed, std::string_view no_download_reason = {});

/// The folder of GPT-2's own vocabulary, found in the same way, for a model that came without one.
std::filesystem::path find_standard_vocabulary(const std::filesystem::path& models_dir,
                                               std::string_view no_download_reason = {});

}  // namespace cli
