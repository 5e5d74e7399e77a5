#include "files/npy_file.hpp"

#include <bit>
#include <fstream>

#include "terminal/failure.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr std::string_view magic = "\x93NUMPY";

std::string header(std::size_t rows, std::size_t columns) {
  static_assert(std::endian::native == std::endian::little);
  // Version 1.0, and the length of the rest: 118 bytes, which aligns the data.
  std::string text =
      concat(magic, "\x01\x00\x76\x00"sv, "{'descr': '<f4', 'fortran_order': False, 'shape': (",
             rows, ", ", columns, "), }");
  text.resize(127, ' ');
  return text + '\n';
}

void check_replaceable(const fs::path& path) {
  if (!fs::is_regular_file(path) || fs::is_empty(path)) return;
  std::string start(magic.size(), '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (start != magic) {
    fail(ErrorCode::invalid_input, path.string(),
         " exists and is not a NumPy file; give another name, or remove it");
  }
}

}  // namespace

NpyFile::NpyFile(const fs::path& path) : draft_(path) { check_replaceable(path); }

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
  draft_.finish();
}

}  // namespace cli
