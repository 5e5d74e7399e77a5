// LevelDB's sorted table and protobuf's wire format, of which TensorFlow's index is made.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

#include "formats/files/cursor.hpp"

namespace gpt2::formats::table {

/// The 1558M model's index has about 20 KiB.
inline constexpr std::uint64_t max_file_bytes = 16 << 20;
inline constexpr std::size_t max_key_bytes = 4096;

using Visitor = std::function<void(std::string_view key, Cursor& value)>;

/// Calls `visit` with each entry. A block's checksum is checked before its entries are read.
void walk(const Source& source, const Visitor& visit);

/// A field of a protobuf message: a number, or else bytes, which may be another message.
struct Field {
  std::uint64_t id;
  std::uint64_t number;
  Cursor bytes;
};

Field read_field(Cursor& message);

/// The CRC-32C that a stored checksum stands for.
std::uint32_t unmask(std::uint64_t checksum);

}  // namespace gpt2::formats::table
