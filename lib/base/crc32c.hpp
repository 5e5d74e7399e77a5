#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace gpt2 {

/// CRC-32C (Castagnoli). For bytes that come in pieces, pass the result for those before.
std::uint32_t crc32c(std::span<const std::byte> bytes, std::uint32_t before = 0);

}  // namespace gpt2
