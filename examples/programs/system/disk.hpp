// Paths, files and their checksums. posix/ and windows/ define the parts that differ.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "system/streams.hpp"

namespace cli {

/// The programs' text is UTF-8. MinGW's `path` would take a plain string for Latin-1.
inline std::filesystem::path path_of(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

/// A file, a pipe or, for "-", standard input. Failures are thrown as `std::system_error`.
class Reader {
 public:
  static std::unique_ptr<Reader> open(const std::string& path);
  virtual ~Reader() = default;

  /// 0 for a pipe.
  virtual std::uint64_t size() const = 0;
  /// Whether this is an ordinary file, and the stream is redirected to it.
  virtual bool is_file_of(Stream stream) const = 0;
  /// Returns more bytes, an empty string if none come within `patience`, or nullopt at the end.
  virtual std::optional<std::string> read(std::chrono::milliseconds patience) = 0;
};

/// A file that is created if need be, and can still be read and written while it is locked. The
/// system releases the lock however its holder ends.
class Lockable {
 public:
  /// Throws `std::system_error`.
  static std::unique_ptr<Lockable> open(const std::filesystem::path& path);
  virtual ~Lockable() = default;

  /// False only if another process holds the lock: not every file system has locks.
  virtual bool try_lock() = 0;
};

/// Returns false and sets `errno` on failure. Syncing a pipe does nothing, and succeeds.
bool sync_to_disk(std::FILE* file);

/// Empty if the file cannot be read. Unlike `Input`, it works after Ctrl-C.
inline std::string bytes_of(const std::filesystem::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

enum class Algorithm { sha1, sha256 };

/// Hashes the chunks that `next` returns, until it returns nothing. Only a build with downloads has
/// it.
std::vector<unsigned char> digest(Algorithm algorithm,
                                  const std::function<std::optional<std::string>()>& next);

}  // namespace cli
