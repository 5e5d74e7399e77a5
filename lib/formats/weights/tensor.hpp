#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "formats/files/source.hpp"

namespace gpt2::formats {

/// Weights are floats, and converted files have integers too. `other` types are never read.
enum class Type { f32, f16, bf16, i8, u8, i32, u32, other };

constexpr bool is_float(Type type) { return type <= Type::bf16; }

constexpr std::uint64_t bytes_of(Type type) {
  if (type == Type::i8 || type == Type::u8) return 1;
  return type == Type::f32 || type == Type::i32 || type == Type::u32 ? 4 : 2;
}

/// Where a tensor's little-endian values lie.
struct Tensor {
  std::string name;  ///< As the file has it.
  Type type = Type::other;
  std::vector<std::int64_t> shape;
  const Source* source = nullptr;
  std::uint64_t offset = 0;
  /// In values, for each dimension. Empty is row-major order without gaps.
  std::vector<std::int64_t> strides = {};
  bool all_zeros = false;  ///< Then the source does not hold it.
  /// Its place in GPT-2, without prefixes and wrappers: "h.0.ln_1.weight" or "wte.lora_A". Empty if
  /// it is in none of GPT-2's modules.
  std::string key = {};
  bool used = false;

  std::uint64_t count() const;
  std::uint64_t bytes() const { return count() * bytes_of(type); }
  /// Whether it is a matrix that lies column after column, without gaps.
  bool is_column_major() const;

  /// Reads a vector's or matrix's values in row-major order from number `first` on, as floats. Any
  /// thread may call it.
  void read(std::uint64_t first, std::span<float> into) const;
  /// The same, in the order of the source.
  void read_as_stored(std::uint64_t first, std::span<float> into) const;
};

}  // namespace gpt2::formats
