#pragma once

#include <exception>
#include <filesystem>
#include <span>

#include "common/output_file.hpp"

namespace cli {

/// A float32 matrix in NumPy's format, written a row at a time. The file appears, or replaces an
/// older one, only when it is whole.
class NpyFile {
 public:
  explicit NpyFile(const std::filesystem::path& path);
  NpyFile(const NpyFile&) = delete;
  NpyFile& operator=(const NpyFile&) = delete;
  ~NpyFile();

  /// Made for a callback: a failure waits for `finish`.
  void add_row(std::span<const float> row, std::size_t total_rows) noexcept;
  void finish();

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_path_;
  OutputFile draft_;
  std::size_t rows_ = 0;
  std::exception_ptr failure_;
};

}  // namespace cli
