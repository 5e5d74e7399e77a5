// The container of a converted file: a safetensors header, checksums, and tensors without gaps.
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "formats/files/atomic_file.hpp"
#include "formats/weights/tensor.hpp"
#include "gpt2/options.hpp"

namespace gpt2::load {

/// What the file's header says about one tensor.
struct TensorHeader {
  std::string name;
  formats::Type type;
  std::vector<std::int64_t> shape;
};

class Writer {
 public:
  /// The tensors will lie in the order of `tensors`.
  Writer(const std::filesystem::path& path, Precision precision, std::vector<TensorHeader> tensors);

  /// Adds to what the tensor has so far. Tensors may be filled in any order.
  template <class Value>
  void append(std::string_view name, const std::vector<Value>& values) {
    append_bytes(name, std::as_bytes(std::span(values)));
  }
  void append_bytes(std::string_view name, std::span<const std::byte> bytes);

  double share_done() const { return double(written_bytes_) / double(file_bytes_); }

  /// Call it when all tensors are full. Returns the file's size.
  std::uint64_t finish();

 private:
  AtomicFile file_;
  std::vector<TensorHeader> tensors_;
  std::vector<std::uint64_t> next_offsets_;
  std::vector<std::uint32_t> checksums_;
  std::uint64_t written_bytes_ = 0;
  std::uint64_t file_bytes_ = 0;
};

}  // namespace gpt2::load
