// From the name that a user gives to a model on the disk.
#pragma once

#include <filesystem>
#include <string>

#include "hub/model_files.hpp"

namespace cli {

/// The default of `--models-dir`. An installed program runs from anywhere, so it takes the user's
/// cache. One in the checkout takes `models`.
std::string default_models_dir();

struct ModelSearch {
  /// Looks for `name` as a path, then under `models_dir`. A known name or owner/name is then looked
  /// for in Hugging Face's cache, and last downloaded into `models_dir`.
  std::filesystem::path find(const std::string& name, Parts needed) const;

  /// The folder of GPT-2's own vocabulary, for a model that came without one.
  std::filesystem::path find_standard_vocabulary() const;

  std::filesystem::path models_dir;
  bool dry_run = false;  ///< Downloads nothing.
};

}  // namespace cli
