#include "formats/files/disk.hpp"

#include <windows.h>

#include <algorithm>
#include <memory>
#include <utility>

namespace gpt2 {
namespace {

namespace fs = std::filesystem;

/// In the C library's terms where it has them, so that messages read alike on every system.
std::error_code error_if(bool failed) {
  if (!failed) return {};
  const std::error_condition condition =
      std::system_category().default_error_condition(static_cast<int>(GetLastError()));
  return {condition.value(), condition.category()};
}

HANDLE native(std::intptr_t handle) { return reinterpret_cast<HANDLE>(handle); }

/// As on POSIX, others may write or remove a file that is open here.
std::intptr_t open(const fs::path& path, DWORD access, DWORD disposition) {
  constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  return reinterpret_cast<std::intptr_t>(CreateFileW(path.c_str(), access, sharing, nullptr,
                                                     disposition, FILE_ATTRIBUTE_NORMAL, nullptr));
}

OVERLAPPED position(std::uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32U);
  return place;
}

/// Network drives refuse much larger transfers.
DWORD portion_of(std::size_t bytes) { return DWORD(std::min<std::size_t>(bytes, 16U << 20U)); }

}  // namespace

// What is not Unicode becomes U+FFFD, in both directions.
std::string text_of(const fs::path& path) {
  const std::wstring& wide = path.native();
  std::string text(3 * wide.size(), '\0');
  text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), int(wide.size()), text.data(),
                                  int(text.size()), nullptr, nullptr));
  return text;
}

fs::path path_of(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), int(text.size()), wide.data(),
                                  int(wide.size())));
  return wide;
}

void list_folder(const fs::path& folder, const std::function<void(std::string_view)>& visit) {
  WIN32_FIND_DATAW entry{};
  HANDLE search = FindFirstFileW((folder / L"*").c_str(), &entry);
  if (search == INVALID_HANDLE_VALUE) return;
  const std::unique_ptr<void, decltype(&FindClose)> closer(search, FindClose);
  do {
    visit(text_of(entry.cFileName));
  } while (FindNextFileW(search, &entry) != 0);
}

std::error_code DiskFile::open_to_read(const fs::path& path) noexcept {
  handle_ = open(path, GENERIC_READ, OPEN_EXISTING);
  return error_if(handle_ == closed);
}

std::error_code DiskFile::create(const fs::path& path) noexcept {
  handle_ = open(path, GENERIC_WRITE, CREATE_NEW);
  return error_if(handle_ == closed);
}

void DiskFile::close() noexcept {
  if (handle_ != closed) CloseHandle(native(std::exchange(handle_, closed)));
}

std::uint64_t DiskFile::size(std::error_code& error) const noexcept {
  LARGE_INTEGER bytes{};
  error = error_if(GetFileSizeEx(native(handle_), &bytes) == 0);
  return static_cast<std::uint64_t>(bytes.QuadPart);
}

std::size_t DiskFile::read(std::uint64_t offset, std::span<std::byte> into,
                           std::error_code& error) const noexcept {
  OVERLAPPED place = position(offset);
  DWORD count = 0;
  const BOOL done = ReadFile(native(handle_), into.data(), portion_of(into.size()), &count, &place);
  error = error_if(done == 0 && GetLastError() != ERROR_HANDLE_EOF);
  return count;
}

std::size_t DiskFile::write(std::uint64_t offset, std::span<const std::byte> bytes,
                            std::error_code& error) const noexcept {
  OVERLAPPED place = position(offset);
  DWORD count = 0;
  error = error_if(
      WriteFile(native(handle_), bytes.data(), portion_of(bytes.size()), &count, &place) == 0);
  return count;
}

std::error_code DiskFile::sync() const noexcept {
  return error_if(FlushFileBuffers(native(handle_)) == 0);
}

}  // namespace gpt2
