#pragma once

#include <vector>

#include "formats/files/source.hpp"
#include "formats/weights/tensor.hpp"

namespace gpt2::formats {

inline constexpr std::uint64_t max_header_bytes = 16 << 20;

/// Reads the header. Each tensor is known to lie within the source.
std::vector<Tensor> read_safetensors(const Source& source);

/// "F32" and the like.
std::string_view safetensors_name(Type type);

}  // namespace gpt2::formats
