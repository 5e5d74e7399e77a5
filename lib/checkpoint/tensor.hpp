#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/source.hpp"

namespace gpt2::checkpoint {

/// Tensors of `other` types may be in a file, but cannot be read.
enum class Type { f32, f16, bf16, other };

constexpr std::uint64_t bytes_of(Type type) { return type == Type::f32 ? 4 : 2; }

/// Where a tensor lies: little-endian, in row-major order.
struct Tensor {
  std::string name;
  Type type = Type::other;
  std::vector<std::int64_t> shape;
  const Source* source = nullptr;
  std::uint64_t offset = 0;

  /// Reads the values from number `first` on, as floats. Any thread may call it.
  void read(std::uint64_t first, std::span<float> into) const;
};

}  // namespace gpt2::checkpoint
