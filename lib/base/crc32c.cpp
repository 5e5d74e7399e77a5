#include "base/crc32c.hpp"

#include <array>

namespace gpt2 {
namespace {

constexpr std::size_t slices = 16;

/// `tables[n][byte]` is the remainder of `byte` followed by `n` zeros.
constexpr auto tables = [] {
  constexpr std::uint32_t polynomial = 0x82F63B78;
  std::array<std::array<std::uint32_t, 256>, slices> rows{};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t rest = byte;
    for (auto& row : rows) {
      for (int bit = 0; bit < 8; ++bit) rest = rest >> 1U ^ (rest & 1U) * polynomial;
      row[byte] = rest;
    }
  }
  return rows;
}();

}  // namespace

std::uint32_t crc32c(std::span<const std::byte> bytes, std::uint32_t before) {
  std::uint32_t rest = ~before;
  for (; bytes.size() >= slices; bytes = bytes.subspan(slices)) {
    std::uint32_t next = 0;
    // Backwards, so that only the last four look-ups wait for the round before.
#pragma GCC unroll 16
    for (std::size_t zeros = 0; zeros < slices; ++zeros) {
      const std::size_t at = slices - 1 - zeros;
      const std::uint32_t carried = at < 4 ? rest >> 8 * at & 0xFFU : 0;
      next ^= tables[zeros][std::uint32_t(bytes[at]) ^ carried];
    }
    rest = next;
  }
  for (const std::byte byte : bytes) {
    rest = rest >> 8U ^ tables[0][(rest ^ std::uint32_t(byte)) & 0xFFU];
  }
  return ~rest;
}

}  // namespace gpt2
