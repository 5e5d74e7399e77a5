#pragma once

#include <filesystem>
#include <memory>

#include "system/disk.hpp"

namespace cli::hub {

/// Waits until no other process holds a lock on the file, which it creates if need be. The system
/// releases the lock however its holder ends.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& path);

 private:
  std::unique_ptr<Lockable> file_;
};

}  // namespace cli::hub
