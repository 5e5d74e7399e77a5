#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "system/disk.hpp"

namespace cli {

/// The bytes of a file, a pipe or, for "-", standard input.
class Input {
 public:
  explicit Input(const std::string& path);

  /// Some more bytes, or none if none come within `patience`.
  std::string read(std::chrono::milliseconds patience);
  std::string read_all();

  bool ended() const { return ended_; }
  const std::string& name() const { return name_; }
  /// From 0 to 1. A pipe has no known end.
  std::optional<double> share_read() const;

 private:
  [[noreturn]] void cannot_read(const std::string& reason) const;

  std::string name_;
  std::unique_ptr<Reader> reader_;
  std::uint64_t size_ = 0;
  std::uint64_t bytes_read_ = 0;
  bool ended_ = false;
};

}  // namespace cli
