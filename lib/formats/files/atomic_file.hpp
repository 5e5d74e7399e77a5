#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "formats/files/disk.hpp"

namespace gpt2 {

/// A file that appears whole or not at all. It is written under a temporary name in the same
/// folder, and the destructor removes it unless `commit` was called.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::uint64_t offset, std::span<const std::byte> bytes);
  /// Syncs the file to the disk, then renames it.
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_;
  DiskFile file_;
};

}  // namespace gpt2
