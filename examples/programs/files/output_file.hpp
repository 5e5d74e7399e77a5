// Files that the programs write. Every failure names the file and the cause.
#pragma once

#include <cstdio>
#include <filesystem>
#include <optional>
#include <string_view>

namespace cli {

/// A file that is written from start to end.
class OutputFile {
 public:
  enum class Mode { replace, append };

  /// Messages call the file `name`, if that is given.
  OutputFile(const std::filesystem::path& path, Mode mode, const std::filesystem::path& name = {});
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  void write(std::string_view bytes);
  /// Returns once the bytes are on the disk.
  void sync();

 private:
  [[noreturn]] void cannot_write() const;

  std::filesystem::path name_;
  std::FILE* file_;
};

/// A file that is written under a temporary name, and takes its own name only when it is whole.
/// A link stays a link, and a pipe or a device is written directly.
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
  std::optional<OutputFile> file_;  ///< Windows moves or removes a file only once it is closed.
};

/// Where `path` leads, through any links. Fails unless that is a file's name in a folder that
/// exists.
std::filesystem::path place_to_write(const std::filesystem::path& path);

}  // namespace cli
