#include "formats/files/disk.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <new>
#include <utility>

namespace gpt2 {
namespace {

namespace fs = std::filesystem;

std::error_code error_if(bool failed) { return {failed ? errno : 0, std::generic_category()}; }

template <class Call>
std::size_t transfer(Call call, std::error_code& error) {
  ssize_t count = call();
  while (count < 0 && errno == EINTR) count = call();
  error = error_if(count < 0);
  return error ? 0 : static_cast<std::size_t>(count);
}

}  // namespace

std::string text_of(const fs::path& path) { return path.native(); }
fs::path path_of(std::string_view text) { return text; }

void list_folder(const fs::path& folder, const std::function<void(std::string_view)>& visit) {
  const auto close_stream = [](DIR* stream) { closedir(stream); };
  const std::unique_ptr<DIR, decltype(close_stream)> stream(opendir(folder.c_str()));
  if (!stream && errno == ENOMEM) throw std::bad_alloc();
  if (!stream) return;
  while (const dirent* entry = readdir(stream.get())) visit(entry->d_name);
}

std::error_code DiskFile::open_to_read(const fs::path& path) noexcept {
  handle_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  return error_if(handle_ == closed);
}

std::error_code DiskFile::create(const fs::path& path) noexcept {
  handle_ = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  return error_if(handle_ == closed);
}

void DiskFile::close() noexcept {
  if (handle_ != closed) ::close(int(std::exchange(handle_, closed)));
}

std::uint64_t DiskFile::size(std::error_code& error) const noexcept {
  struct stat status {};
  error = error_if(fstat(int(handle_), &status) != 0);
  return static_cast<std::uint64_t>(status.st_size);
}

std::size_t DiskFile::read(std::uint64_t offset, std::span<std::byte> into,
                           std::error_code& error) const noexcept {
  return transfer([&] { return pread(int(handle_), into.data(), into.size(), off_t(offset)); },
                  error);
}

std::size_t DiskFile::write(std::uint64_t offset, std::span<const std::byte> bytes,
                            std::error_code& error) const noexcept {
  return transfer([&] { return pwrite(int(handle_), bytes.data(), bytes.size(), off_t(offset)); },
                  error);
}

std::error_code DiskFile::sync() const noexcept { return error_if(fsync(int(handle_)) != 0); }

}  // namespace gpt2
