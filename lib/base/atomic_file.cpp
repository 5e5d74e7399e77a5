#include "base/atomic_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "base/failure.hpp"

namespace gpt2 {
namespace {

[[noreturn]] void cannot_write(ErrorCode code, const std::filesystem::path& path) {
  const int error = errno;
  fail(code, "cannot write {}: {}", path.string(), std::generic_category().message(error));
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  // Another writer, or one that was killed, may hold a name.
  for (int number = 1; descriptor_ < 0; ++number) {
    draft_ = fmt::format("{}.{}.part", path_.string(), number);
    descriptor_ = ::open(draft_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor_ < 0 && errno != EEXIST) cannot_write(ErrorCode::invalid_input, path_);
  }
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!draft_.empty()) unlink(draft_.c_str());
}

void AtomicFile::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) cannot_write(ErrorCode::internal, path_);
    offset += static_cast<std::uint64_t>(count);
    bytes = bytes.subspan(static_cast<std::size_t>(count));
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 || std::rename(draft_.c_str(), path_.c_str()) != 0) {
    cannot_write(ErrorCode::internal, path_);
  }
  draft_.clear();
}

}  // namespace gpt2
