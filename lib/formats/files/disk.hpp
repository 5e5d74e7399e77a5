// Paths and files, with one implementation in posix/ and one in windows/.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace gpt2 {

/// Names are UTF-8 inside the library. On Windows, a path's own conversions use the host's code
/// page instead, and throw on a character that it lacks.
std::string text_of(const std::filesystem::path& path);
std::filesystem::path path_of(std::string_view text);

/// Visits each name in the folder, "." and ".." too. std::filesystem's iterator would terminate if
/// an allocation failed.
void list_folder(const std::filesystem::path& folder,
                 const std::function<void(std::string_view)>& visit);

/// No child process inherits it, and any thread may read it at any time.
class DiskFile {
 public:
  DiskFile() = default;
  DiskFile(const DiskFile&) = delete;
  DiskFile& operator=(const DiskFile&) = delete;
  ~DiskFile() { close(); }

  std::error_code open_to_read(const std::filesystem::path& path) noexcept;
  /// `std::errc::file_exists` if the name is taken.
  std::error_code create(const std::filesystem::path& path) noexcept;
  void close() noexcept;

  std::uint64_t size(std::error_code& error) const noexcept;
  /// These return the number of bytes moved, which may be fewer than asked. 0 is the file's end.
  std::size_t read(std::uint64_t offset, std::span<std::byte> into,
                   std::error_code& error) const noexcept;
  std::size_t write(std::uint64_t offset, std::span<const std::byte> bytes,
                    std::error_code& error) const noexcept;
  /// Returns once the bytes are on the disk.
  std::error_code sync() const noexcept;

 private:
  static constexpr std::intptr_t closed = -1;

  std::intptr_t handle_ = closed;
};

}  // namespace gpt2
