#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

namespace gpt2 {

/// A file that the host holds, in memory or in an archive. A model is one file that `convert`
/// wrote, under any name, or the files of its folder, under theirs. They are used only during the
/// call that they are given to.
struct ModelFile {
  std::string name = "model.safetensors";
  std::span<const std::byte> bytes = {};

  /// In place of `bytes`: fills `into` from within the file's `size` bytes, or returns false.
  /// Calls come one at a time, from any thread. Opening a converted file reads each byte once, from
  /// front to back, unless the file is of format 1. Other files are read in any order.
  std::uint64_t size = 0;
  std::function<bool(std::uint64_t offset, std::span<std::byte> into)> read = {};
};

}  // namespace gpt2
