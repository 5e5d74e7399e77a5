#pragma once

#include <exception>
#include <filesystem>
#include <span>

#include "files/draft_file.hpp"

namespace cli {

/// A float32 matrix in NumPy's format, written a row at a time. It replaces only an
/// empty file or another of NumPy's.
class NpyFile {
 public:
  explicit NpyFile(const std::filesystem::path& path);

  /// Made for a callback: a failure waits for `finish`.
  void add_row(std::span<const float> row, std::size_t total_rows) noexcept;
  void finish();

 private:
  DraftFile draft_;
  std::size_t rows_ = 0;
  std::exception_ptr failure_;
};

}  // namespace cli
