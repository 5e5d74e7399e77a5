// Where the parts of a `Matrix` lie.
#pragma once

#include "kernels/cpu/vector.hpp"

namespace gpt2::kernels::GPT2_ISA {

constexpr std::size_t group_weights = std::size_t{group_inputs} * lanes;
/// What one group of one panel takes in each plane of a split matrix.
constexpr int plane_bytes = group_weights / 2;
constexpr int plane_vectors = plane_bytes / sizeof(Bytes);
/// In the low plane, a quarter of a panel's outputs lie together.
constexpr int quarter_bytes = plane_bytes / 4;
constexpr int quarter_step = quarter_bytes / plane_vectors;

inline std::byte* panel_of(const Matrix& matrix, int panel) {
  return matrix.panels + unsigned(panel) % block_panels * matrix.stream_bytes +
         unsigned(panel) / block_panels * matrix.panel_bytes;
}
inline Half* exact_of(const Matrix& matrix, int panel) {
  return reinterpret_cast<Half*>(panel_of(matrix, panel));
}
inline Half* scales_of(const Matrix& matrix, int panel, int group) {
  return reinterpret_cast<Half*>(panel_of(matrix, panel) + matrix.scales_offset) + group * lanes;
}
template <class Weight>
Weight* group_of(const Matrix& matrix, int panel, int group) {
  return reinterpret_cast<Weight*>(panel_of(matrix, panel) + matrix.groups_offset) +
         group * group_weights;
}

inline float* low_norms_of(const Matrix& matrix, int panel) {
  return group_of<float>(matrix, panel, 0) - lanes;
}
inline std::uint8_t* high_bits_of(const Matrix& matrix, int panel, int group) {
  return group_of<std::uint8_t>(matrix, panel, 0) + group * plane_bytes;
}
/// For the panel's first quarter. The others follow.
inline std::uint8_t* low_bits_of(const Matrix& matrix, int panel, int group) {
  return reinterpret_cast<std::uint8_t*>(matrix.panels) +
         unsigned(panel) % block_panels * matrix.stream_bytes + matrix.low_offset +
         (std::size_t(panel) / block_panels * matrix.groups + group) * plane_bytes;
}

}  // namespace gpt2::kernels::GPT2_ISA
