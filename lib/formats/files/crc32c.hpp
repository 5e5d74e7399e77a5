#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gpt2 {

/// CRC-32C (Castagnoli). For bytes that come in pieces, pass the result for those before.
std::uint32_t crc32c(std::span<const std::byte> bytes, std::uint32_t before = 0);

/// The CRC-32 of zip, taken in the same way.
std::uint32_t crc32(std::span<const std::byte> bytes, std::uint32_t before = 0);

/// A piece's share of a whole's CRC, given the piece's own CRC and how many bytes follow it. The
/// whole's CRC is the XOR of all the shares, so the pieces can be read in any order.
std::uint32_t crc32c_share(std::uint32_t crc, std::uint64_t bytes_after);

}  // namespace gpt2
