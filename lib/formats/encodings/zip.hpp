// As much of the zip format as torch.save writes: stored entries, of any size.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "formats/files/cursor.hpp"

namespace gpt2::formats::zip {

inline constexpr std::uint64_t max_entries = 1 << 15;
/// The most memory that a walk takes: for the end of the archive, or for one name.
inline constexpr std::uint64_t walk_bytes = 80 << 10;

struct Member {
  std::uint64_t header_offset = 0;
  std::uint64_t size = 0;
  std::uint32_t crc = 0;  ///< 0 if torch was told to compute none.
  bool compressed = false;
};

void walk(const Source& archive, const std::function<void(std::string_view, const Member&)>& visit);

/// The member's bytes. Fails if they are compressed.
Cursor open(const Source& archive, const Member& member);

}  // namespace gpt2::formats::zip
