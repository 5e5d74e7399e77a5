#include "formats/files/crc32c.hpp"

#include <array>
#include <cstring>

#include "base/processor.hpp"

#ifdef GPT2_X86_64
#include <nmmintrin.h>
#include <wmmintrin.h>
#endif

namespace gpt2 {
namespace {

constexpr std::uint32_t castagnoli = 0x82F63B78;
constexpr std::uint32_t zip_polynomial = 0xEDB88320;
constexpr std::size_t slices = 16;

/// `rows[n][byte]` is the remainder of `byte` followed by `n` zeros. They are made on first use,
/// since as constants they would add 32 KiB to the library.
struct CrcTables {
  explicit CrcTables(std::uint32_t polynomial) {
    for (std::uint32_t byte = 0; byte < 256; ++byte) {
      std::uint32_t rest = byte;
      for (auto& row : rows) {
        for (int bit = 0; bit < 8; ++bit) rest = rest >> 1U ^ (rest & 1U) * polynomial;
        row[byte] = rest;
      }
    }
  }

  std::array<std::array<std::uint32_t, 256>, slices> rows;
};

template <std::uint32_t Polynomial>
std::uint32_t by_tables(std::span<const std::byte> bytes, std::uint32_t rest) {
  static const CrcTables tables(Polynomial);
  for (; bytes.size() >= slices; bytes = bytes.subspan(slices)) {
    std::uint32_t next = 0;
    // Backwards, so that only the last four look-ups wait for the round before.
#pragma GCC unroll 16
    for (std::size_t zeros = 0; zeros < slices; ++zeros) {
      const std::size_t at = slices - 1 - zeros;
      const std::uint32_t carried = at < 4 ? rest >> 8 * at & 0xFFU : 0;
      next ^= tables.rows[zeros][std::uint32_t(bytes[at]) ^ carried];
    }
    rest = next;
  }
  for (const std::byte byte : bytes) {
    rest = rest >> 8U ^ tables.rows[0][(rest ^ std::uint32_t(byte)) & 0xFFU];
  }
  return rest;
}

/// Multiplies two polynomials, modulo that of CRC-32C. Bit 31 is the constant term.
constexpr std::uint32_t product(std::uint32_t a, std::uint32_t b) {
  std::uint32_t sum = 0;
  for (; a != 0; a <<= 1U) {
    sum ^= (a >> 31U) * b;
    b = b >> 1U ^ (b & 1U) * castagnoli;
  }
  return sum;
}

/// A remainder times `shifts[n]` is the remainder after 2^n more bytes of zeros.
constexpr auto shifts = [] {
  std::array<std::uint32_t, 64> powers{1U << (31U - 8U)};
  for (std::size_t n = 1; n < powers.size(); ++n) powers[n] = product(powers[n - 1], powers[n - 1]);
  return powers;
}();

#ifdef GPT2_X86_64
/// Takes all whole words off the front of `bytes`. The instruction takes three cycles and can start
/// on each, so three streams run side by side.
[[gnu::target("sse4.2")]] std::uint32_t take_words(std::span<const std::byte>& bytes,
                                                   std::uint32_t rest) {
  constexpr std::size_t stream_bits = 12;
  constexpr std::size_t stream_bytes = 1U << stream_bits;
  const auto word = [](const std::byte* at) {
    std::uint64_t value = 0;
    std::memcpy(&value, at, sizeof value);
    return value;
  };
  for (; bytes.size() >= 3 * stream_bytes; bytes = bytes.subspan(3 * stream_bytes)) {
    std::uint64_t first = rest;
    std::uint64_t second = 0;
    std::uint64_t third = 0;
    for (const std::byte* at = bytes.data(); at < bytes.data() + stream_bytes; at += 8) {
      first = _mm_crc32_u64(first, word(at));
      second = _mm_crc32_u64(second, word(at + stream_bytes));
      third = _mm_crc32_u64(third, word(at + 2 * stream_bytes));
    }
    rest = product(shifts[stream_bits + 1], std::uint32_t(first)) ^
           product(shifts[stream_bits], std::uint32_t(second)) ^ std::uint32_t(third);
  }
  for (; bytes.size() >= 8; bytes = bytes.subspan(8)) {
    rest = std::uint32_t(_mm_crc32_u64(rest, word(bytes.data())));
  }
  return rest;
}

constexpr std::size_t fold_bytes = 64;

/// x to this power, modulo zip's polynomial, placed as the carry-less multiply needs it.
constexpr std::int64_t fold_factor(int power) {
  std::uint32_t rest = 1U << 31U;
  for (int i = 0; i < power; ++i) rest = rest >> 1U ^ (rest & 1U) * zip_polynomial;
  return std::int64_t{rest} * 2;
}

/// Takes all whole blocks off the front of `bytes`. Each is multiplied into the next one, which
/// leaves the remainder unchanged, and the tables finish the last.
[[gnu::target("pclmul")]] std::uint32_t fold(std::span<const std::byte>& bytes,
                                             std::uint32_t rest) {
  constexpr std::int64_t low = fold_factor(8 * fold_bytes + 32);
  constexpr std::int64_t high = fold_factor(8 * fold_bytes - 32);
  const __m128i factors = _mm_set_epi64x(high, low);
  __m128i lanes[4];  // NOLINT(*-avoid-c-arrays): std::array would drop the type's attributes.
  std::memcpy(lanes, bytes.data(), fold_bytes);
  lanes[0] = _mm_xor_si128(lanes[0], _mm_cvtsi32_si128(static_cast<int>(rest)));
  for (bytes = bytes.subspan(fold_bytes); bytes.size() >= fold_bytes;
       bytes = bytes.subspan(fold_bytes)) {
    const auto* next = reinterpret_cast<const __m128i*>(bytes.data());
    for (__m128i& lane : lanes) {
      const __m128i moved = _mm_xor_si128(_mm_clmulepi64_si128(lane, factors, 0x00),
                                          _mm_clmulepi64_si128(lane, factors, 0x11));
      lane = _mm_xor_si128(moved, _mm_loadu_si128(next++));
    }
  }
  std::array<std::byte, fold_bytes> last;
  std::memcpy(last.data(), lanes, fold_bytes);
  return by_tables<zip_polynomial>(last, 0);
}
#endif

}  // namespace

std::uint32_t crc32c(std::span<const std::byte> bytes, std::uint32_t before) {
  std::uint32_t rest = ~before;
#ifdef GPT2_X86_64
  if (processor().crc32) rest = take_words(bytes, rest);
#endif
  return ~by_tables<castagnoli>(bytes, rest);
}

std::uint32_t crc32(std::span<const std::byte> bytes, std::uint32_t before) {
  std::uint32_t rest = ~before;
#ifdef GPT2_X86_64
  if (processor().carryless_multiply && bytes.size() >= fold_bytes) rest = fold(bytes, rest);
#endif
  return ~by_tables<zip_polynomial>(bytes, rest);
}

std::uint32_t crc32c_share(std::uint32_t crc, std::uint64_t bytes_after) {
  for (std::size_t n = 0; bytes_after != 0; ++n, bytes_after >>= 1U) {
    if (bytes_after % 2 == 1) crc = product(shifts[n], crc);
  }
  return crc;
}

}  // namespace gpt2
