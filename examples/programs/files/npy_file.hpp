#pragma once

#include <cstddef>
#include <exception>
#include <filesystem>
#include <initializer_list>
#include <span>

#include "files/output_file.hpp"

namespace cli {

/// A float32 array in NumPy's format, written a piece at a time. It replaces only an empty file or
/// another NumPy file.
class NpyFile {
 public:
  explicit NpyFile(const std::filesystem::path& path);

  /// Adds the next values of an array of that `shape`. The library calls this from a callback, so
  /// a failure is kept for `finish` to report.
  void add(std::span<const float> values, std::initializer_list<std::size_t> shape) noexcept;
  void finish();

 private:
  DraftFile draft_;
  bool has_header_ = false;
  std::exception_ptr failure_;
};

}  // namespace cli
