#include "files/npy_file.hpp"

#include <bit>
#include <string>
#include <utility>

#include "files/input.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

std::string npy_header(std::initializer_list<std::size_t> shape) {
  using namespace std::string_view_literals;
  static_assert(std::endian::native == std::endian::little);
  std::string sizes;
  for (const std::size_t size : shape) sizes += fmt::format("{}, ", size);
  const std::string fields =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({}), }}", sizes);
  // Version 1.0, and the length of the rest: 118 bytes, which aligns the data.
  return fmt::format("{}{}{:117}\n", npy_magic, "\x01\x00\x76\x00"sv, fields);
}

void check_replaceable(const std::filesystem::path& path) {
  if (!std::filesystem::is_regular_file(path)) return;
  Input older((std::filesystem::path(".") / path).string());  // Here "-" is not stdin.
  if (older.is_redirected_to()) {
    fail(ErrorCode::invalid_input,
         "the program's output is redirected to {} too; give each a file of its own",
         path.string());
  }
  const std::string start = older.read(std::chrono::seconds(1));
  if (!older.ended() && !start.starts_with(npy_magic)) {
    fail(ErrorCode::invalid_input,
         "{} exists and is not a NumPy file; give another name, or remove it", path.string());
  }
}

}  // namespace

NpyFile::NpyFile(const std::filesystem::path& path) : draft_(path) { check_replaceable(path); }

void NpyFile::add(std::span<const float> values,
                  std::initializer_list<std::size_t> shape) noexcept {
  if (failure_) return;
  try {
    if (!std::exchange(has_header_, true)) draft_.write(npy_header(shape));
    if (values.empty()) return;
    draft_.write({reinterpret_cast<const char*>(values.data()), values.size_bytes()});
  } catch (...) {
    failure_ = std::current_exception();
  }
}

void NpyFile::finish() {
  add({}, {0, 0});
  if (failure_) std::rethrow_exception(failure_);
  draft_.finish();
}

}  // namespace cli
