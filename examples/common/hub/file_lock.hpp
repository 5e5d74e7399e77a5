#pragma once

#include <filesystem>

namespace cli::hub {

/// Waits until no other process holds a lock on the file, which it creates if need be. The system
/// releases the lock however its holder ends.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

}  // namespace cli::hub
