#include "system/disk.hpp"

#include <io.h>
#include <windows.h>

#include <future>
#include <system_error>
#include <thread>

#include "system/streams.hpp"

namespace cli {
namespace {

/// Shared with a thread that may still be waiting on it.
using Handle = std::shared_ptr<void>;
using Chunk = std::optional<std::string>;

constexpr DWORD chunk_size = 16 * 1024;

[[noreturn]] void throw_last_error() {
  const std::error_condition error =
      std::system_category().default_error_condition(static_cast<int>(GetLastError()));
  throw std::system_error(error.value(), error.category());
}

Handle open_file(const std::filesystem::path& path, DWORD access, DWORD disposition) {
  constexpr DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
  HANDLE file = CreateFileW(path.c_str(), access, sharing, nullptr, disposition,
                            FILE_ATTRIBUTE_NORMAL, nullptr);
  if (file == INVALID_HANDLE_VALUE) throw_last_error();
  return {file, CloseHandle};
}

Chunk read_bytes(HANDLE from) {
  std::string bytes(chunk_size, '\0');
  DWORD count = 0;
  if (ReadFile(from, bytes.data(), chunk_size, &count, nullptr) == 0) {
    if (GetLastError() == ERROR_BROKEN_PIPE) return {};
    throw_last_error();
  }
  // Reading no bytes means the end, unless it is an empty write to a pipe that is still open.
  if (count == 0 && PeekNamedPipe(from, nullptr, 0, nullptr, nullptr, nullptr) == 0) return {};
  bytes.resize(count);
  return bytes;
}

/// As UTF-16, because a console's bytes are in its own code page.
Chunk read_typed_line(HANDLE console) {
  constexpr wchar_t ctrl_d = 0x04, ctrl_z = 0x1A;
  std::wstring wide(chunk_size, L'\0');
  DWORD count = 0;
  const bool done = ReadConsoleW(console, wide.data(), chunk_size, &count, nullptr) != 0;
  if (count == 0 && GetLastError() == ERROR_OPERATION_ABORTED) return "";  // Ctrl-C
  if (!done) throw_last_error();
  if (count == 0 || wide[0] == ctrl_d || wide[0] == ctrl_z) return {};

  std::string text(3 * std::size_t{count}, '\0');
  text.resize(WideCharToMultiByte(CP_UTF8, 0, wide.data(), int(count), text.data(),
                                  int(text.size()), nullptr, nullptr));
  return text;
}

class File final : public Reader, public Lockable {
 public:
  explicit File(Handle handle, Chunk (*read_some)(HANDLE) = read_bytes)
      : handle_(std::move(handle)), read_some_(read_some) {}

  std::uint64_t size() const override {
    LARGE_INTEGER bytes{};
    if (on_disk() && GetFileSizeEx(handle_.get(), &bytes) == 0) throw_last_error();
    return static_cast<std::uint64_t>(bytes.QuadPart);
  }

  bool is_file_of(Stream stream) const override {
    HANDLE other = GetStdHandle(stream == Stream::output ? STD_OUTPUT_HANDLE : STD_ERROR_HANDLE);
    BY_HANDLE_FILE_INFORMATION ours{}, theirs{};
    return on_disk() && GetFileType(other) == FILE_TYPE_DISK &&
           GetFileInformationByHandle(handle_.get(), &ours) != 0 &&
           GetFileInformationByHandle(other, &theirs) != 0 &&
           ours.dwVolumeSerialNumber == theirs.dwVolumeSerialNumber &&
           ours.nFileIndexHigh == theirs.nFileIndexHigh &&
           ours.nFileIndexLow == theirs.nFileIndexLow;
  }

  std::optional<std::string> read(std::chrono::milliseconds patience) override {
    if (on_disk()) return read_some_(handle_.get());
    // Windows cannot wait for a pipe or a typed line with a time limit, so a thread waits without.
    if (!pending_.valid()) {
      std::packaged_task<Chunk()> task(
          [handle = handle_, read_some = read_some_] { return read_some(handle.get()); });
      pending_ = task.get_future();
      std::thread(std::move(task)).detach();
    }
    return pending_.wait_for(patience) == std::future_status::ready ? pending_.get() : "";
  }

  bool try_lock() override {
    // A locked byte can be neither read nor written, so it is one far beyond the end.
    OVERLAPPED place{};
    place.OffsetHigh = 1U << 30U;
    constexpr DWORD how = LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY;
    return LockFileEx(handle_.get(), how, 0, 1, 0, &place) != 0 ||
           GetLastError() != ERROR_LOCK_VIOLATION;
  }

 private:
  bool on_disk() const { return GetFileType(handle_.get()) == FILE_TYPE_DISK; }

  Handle handle_;
  Chunk (*read_some_)(HANDLE);
  std::future<Chunk> pending_;
};

}  // namespace

std::unique_ptr<Reader> Reader::open(const std::string& path) {
  if (path != "-")
    return std::make_unique<File>(open_file(path_of(path), GENERIC_READ, OPEN_EXISTING));
  return std::make_unique<File>(Handle(GetStdHandle(STD_INPUT_HANDLE), [](HANDLE /*kept*/) {}),
                                is_terminal(Stream::input) ? read_typed_line : read_bytes);
}

std::unique_ptr<Lockable> Lockable::open(const std::filesystem::path& path) {
  return std::make_unique<File>(open_file(path, GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS));
}

bool sync_to_disk(std::FILE* file) {
  const int descriptor = _fileno(file);
  return GetFileType(reinterpret_cast<HANDLE>(_get_osfhandle(descriptor))) != FILE_TYPE_DISK ||
         _commit(descriptor) == 0;
}

}  // namespace cli
