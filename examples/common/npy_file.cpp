#include "common/npy_file.hpp"

#include <bit>

#include "common/failure.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

std::string header(std::size_t rows, std::size_t columns) {
  static_assert(std::endian::native == std::endian::little);
  // The magic, version 1.0, and the length of the rest: 118 bytes, which aligns the data.
  std::string text =
      concat("\x93NUMPY\x01\x00\x76\x00"sv, "{'descr': '<f4', 'fortran_order': False, 'shape': (",
             rows, ", ", columns, "), }");
  text.resize(127, ' ');
  return text + '\n';
}

/// A rename would put a plain file in the place of a pipe, a device or a link.
fs::path draft_for(const fs::path& path) {
  const fs::file_status status = fs::symlink_status(path);
  if (fs::exists(status) && !fs::is_regular_file(status)) return path;
  return fs::path(path) += ".part";
}

}  // namespace

NpyFile::NpyFile(const fs::path& path)
    : path_(path), draft_path_(draft_for(path)), draft_(draft_path_, OutputFile::Mode::replace) {}

NpyFile::~NpyFile() {
  std::error_code ignored;
  if (draft_path_ != path_) fs::remove(draft_path_, ignored);
}

void NpyFile::add_row(std::span<const float> row, std::size_t total_rows) noexcept {
  if (failure_) return;
  try {
    if (rows_++ == 0) draft_.write(header(total_rows, row.size()));
    draft_.write({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void NpyFile::finish() {
  if (failure_) std::rethrow_exception(failure_);
  if (rows_ == 0) draft_.write(header(0, 0));
  draft_.sync();
  if (draft_path_ != path_) fs::rename(draft_path_, path_);
}

}  // namespace cli
