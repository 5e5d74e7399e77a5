#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gpt2 {

/// CRC-32C (Castagnoli). For bytes that come in pieces, pass the result for those before.
std::uint32_t crc32c(std::span<const std::byte> bytes, std::uint32_t before = 0);

/// The CRC-32 of zip, taken in the same way.
std::uint32_t crc32(std::span<const std::byte> bytes, std::uint32_t before = 0);

/// What a piece with this CRC adds to the CRC of a whole in which so many bytes follow it. The
/// whole's CRC is the XOR of all its pieces' shares, so they can be read in any order.
std::uint32_t crc32c_share(std::uint32_t crc, std::uint64_t bytes_after);

}  // namespace gpt2
