#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "system/disk.hpp"

namespace cli {

/// The most bytes of a file that is held in memory as one text.
inline constexpr std::size_t most_text_bytes = std::size_t{128} << 20U;

/// How a file will be used. One that is held `whole` may have at most `most_text_bytes`.
enum class Reading { streamed, whole };

/// The bytes of a file, a pipe or, for "-", standard input.
class Input {
 public:
  explicit Input(const std::string& path, Reading reading = Reading::streamed);

  /// Some more bytes, or none if none come within `patience`.
  std::string read(std::chrono::milliseconds patience);
  /// Leaves the rest unread.
  void stop() { ended_ = true; }

  bool ended() const { return ended_; }
  const std::string& name() const { return name_; }
  /// From 0 to 1. A pipe has no known end.
  std::optional<double> share_read() const;
  /// Whether this is a file that the program's stdout or stderr writes to.
  bool is_redirected_to() const;

 private:
  void check_size(std::uint64_t bytes) const;
  [[noreturn]] void cannot_read(const std::string& reason) const;

  std::string name_;
  Reading reading_;
  std::unique_ptr<Reader> reader_;
  std::uint64_t size_ = 0;
  std::uint64_t bytes_read_ = 0;
  bool ended_ = false;
};

/// A whole file, byte for byte.
std::string read_whole_file(const std::string& path);

}  // namespace cli
