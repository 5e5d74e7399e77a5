#include "formats/files/atomic_file.hpp"

#include <system_error>

#include "base/failure.hpp"

namespace gpt2 {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void cannot_write(ErrorCode code, const fs::path& path, std::error_code error) {
  fail(code, "cannot write {}: {}", text_of(path), error.message());
}

}  // namespace

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  // A name may be taken by another writer, or left over from one that was killed.
  for (int number = 1;; ++number) {
    draft_ = path_of(fmt::format("{}.{}.part", text_of(path_), number));
    const std::error_code error = file_.create(draft_);
    if (!error) return;
    if (error != std::errc::file_exists) cannot_write(ErrorCode::invalid_input, path_, error);
  }
}

AtomicFile::~AtomicFile() {
  file_.close();
  std::error_code ignored;
  if (!draft_.empty()) fs::remove(draft_, ignored);
}

void AtomicFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    std::error_code error;
    const std::size_t count = file_.write(offset, bytes, error);
    if (count == 0) cannot_write(ErrorCode::internal, path_, error);
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::commit() {
  std::error_code error = file_.sync();
  file_.close();
  if (!error) fs::rename(draft_, path_, error);
  if (error) cannot_write(ErrorCode::internal, path_, error);
  draft_.clear();
}

}  // namespace gpt2
