#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>

#include "formats/files/disk.hpp"

namespace gpt2 {

/// A file that appears whole or not at all. Until `commit` it lies beside its place, under another
/// name, and is removed when this ends.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::uint64_t offset, std::span<const std::byte> bytes);
  /// Puts the bytes on the disk, and then the file in its place.
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path draft_;
  DiskFile file_;
};

}  // namespace gpt2
