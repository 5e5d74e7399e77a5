#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "files/output_file.hpp"

namespace cli {

/// A file that appears, or replaces an older one, only when it is whole. Until then it is a draft
/// beside its place. A link stays a link, and a pipe or a device is written directly.
class DraftFile {
 public:
  explicit DraftFile(const std::filesystem::path& path);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  void write(std::string_view bytes) { file_->write(bytes); }
  void finish();

 private:
  std::filesystem::path target_;  ///< Empty for a pipe or a device.
  std::filesystem::path draft_;
  std::optional<OutputFile> file_;  ///< Windows moves or removes it only once it is closed.
};

/// Where `path` leads, through any links. Fails unless that is a file's place in a folder.
std::filesystem::path place_to_write(const std::filesystem::path& path);

}  // namespace cli
