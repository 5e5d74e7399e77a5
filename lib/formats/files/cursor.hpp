// Reads a binary format front to back, and never past the part that it was given.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "formats/files/source.hpp"

namespace gpt2 {

/// Fails as `bad_model`. `fault` goes on from "FILE is damaged: ".
[[noreturn]] void fail_damaged(const Source& source, std::string_view fault);
/// Fails, saying that the source is cut off, unless it has `size` bytes from `offset` on.
void require_bytes(const Source& source, std::uint64_t offset, std::uint64_t size);

class Cursor {
 public:
  Cursor(const Source& source, std::uint64_t offset, std::uint64_t size);
  /// Up to the source's end.
  explicit Cursor(const Source& source, std::uint64_t offset = 0);

  const Source& source() const { return source_; }
  std::uint64_t offset() const { return offset_; }
  std::uint64_t left() const { return end_ - offset_; }

  std::uint8_t byte();
  /// Unsigned and little-endian, of at most 8 bytes.
  std::uint64_t number(std::size_t bytes);
  /// Protocol buffers' unsigned number, with seven bits to a byte.
  std::uint64_t varint();
  /// The caller bounds `bytes`, since they are allocated.
  std::string text(std::size_t bytes);
  void skip(std::uint64_t bytes);
  /// A cursor over the next `bytes`, which this one skips.
  Cursor part(std::uint64_t bytes);

 private:
  void require(std::uint64_t bytes) const;

  const Source& source_;
  std::uint64_t offset_;
  std::uint64_t end_;
  std::array<std::byte, 512> buffer_{};
  std::uint64_t buffer_begin_ = 0;
  std::uint64_t buffer_end_ = 0;
};

}  // namespace gpt2
