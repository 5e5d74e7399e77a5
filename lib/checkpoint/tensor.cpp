#include "checkpoint/tensor.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace gpt2::checkpoint {
namespace {

static_assert(std::endian::native == std::endian::little);

float from_bf16(std::uint32_t bits) { return std::bit_cast<float>(bits << 16U); }

float from_f16(std::uint32_t bits) {
  const std::uint32_t rest = bits & 0x7FFFU;
  // The product moves the exponent to float's bias, for subnormal values too.
  const auto finite = std::bit_cast<std::uint32_t>(std::bit_cast<float>(rest << 13U) * 0x1p112F);
  const std::uint32_t special = rest >= 0x7C00U ? 0x7F800000U : 0;
  return std::bit_cast<float>((bits & 0x8000U) << 16U | finite | special);
}

}  // namespace

void Tensor::read(std::uint64_t first, std::span<float> into) const {
  std::uint64_t at = offset + first * bytes_of(type);
  if (type == Type::f32) return source->read(at, std::as_writable_bytes(into));

  std::array<std::uint16_t, 4096> buffer;
  while (!into.empty()) {
    const auto stored = std::span(buffer).first(std::min(buffer.size(), into.size()));
    source->read(at, std::as_writable_bytes(stored));
    if (type == Type::f16) {
      std::ranges::transform(stored, into.begin(), [](auto bits) { return from_f16(bits); });
    } else {
      std::ranges::transform(stored, into.begin(), [](auto bits) { return from_bf16(bits); });
    }
    at += stored.size_bytes();
    into = into.subspan(stored.size());
  }
}

}  // namespace gpt2::checkpoint
