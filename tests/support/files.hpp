#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace gpt2::test {

/// A new, empty folder, removed with all that it holds.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

std::string read_file(const std::filesystem::path& path);

/// Replaces the file, and makes the folders above it.
void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace gpt2::test
