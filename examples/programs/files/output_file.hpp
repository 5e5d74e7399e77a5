#pragma once

#include <cstdio>
#include <filesystem>
#include <string_view>

namespace cli {

/// A file that is written from start to end. Every failure names it and the cause.
class OutputFile {
 public:
  enum class Mode { replace, append };

  /// Failures give `name`, if there is one, in place of the path.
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

}  // namespace cli
