#include "formats/weights/tensor.hpp"

#include <algorithm>
#include <array>
#include <bit>

namespace gpt2::formats {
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

std::uint64_t Tensor::count() const {
  std::uint64_t product = 1;
  for (const std::int64_t size : shape) product *= static_cast<std::uint64_t>(size);
  return product;
}

bool Tensor::is_column_major() const {
  return strides.size() == 2 && strides[0] == 1 && strides[1] == shape[0];
}

void Tensor::read(std::uint64_t first, std::span<float> into) const {
  if (all_zeros) return std::fill(into.begin(), into.end(), 0.F);
  const auto columns = static_cast<std::uint64_t>(shape.empty() ? 1 : shape.back());
  const std::uint64_t row_stride = strides.size() == 2 ? strides.front() : columns;
  const std::uint64_t column_stride = strides.empty() ? 1 : strides.back();
  if (row_stride == columns && column_stride == 1) return read_as_stored(first, into);

  while (!into.empty()) {
    const std::uint64_t column = first % columns;
    const std::size_t run =
        column_stride == 1 ? std::min<std::uint64_t>(columns - column, into.size()) : 1;
    read_as_stored(first / columns * row_stride + column * column_stride, into.first(run));
    first += run;
    into = into.subspan(run);
  }
}

void Tensor::read_as_stored(std::uint64_t first, std::span<float> into) const {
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

}  // namespace gpt2::formats
