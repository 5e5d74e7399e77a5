// From a checkpoint's matrix to the kernels' panels, a bounded chunk at a time.
#pragma once

#include <cstddef>
#include <span>

#include "base/units.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/weights.hpp"

namespace gpt2::cpu {

/// Outputs that one thread packs at a time. A group of them, 384 KiB, stays in its own cache.
inline constexpr int chunk_outputs = 12 * kernels::block_outputs;

inline int padded_outputs(const model::Matrix& matrix) {
  return round_up(matrix.outputs(), kernels::block_outputs);
}

/// All of a packed matrix but its pointers.
kernels::Matrix matrix_layout(int inputs, int outputs, Precision precision, bool has_exact_columns);

/// The same matrix in two planes. It is at int8, and has exact columns.
kernels::Matrix split_layout(kernels::Matrix plain);

inline std::byte* panel_of(const kernels::Matrix& matrix, int block, int stream) {
  return matrix.panels + stream * matrix.stream_bytes + block * matrix.panel_bytes;
}

inline std::size_t bytes_of(const kernels::Matrix& matrix) {
  return kernels::block_panels * matrix.stream_bytes;
}

/// The part of a matrix from a block on.
kernels::Matrix from_block(kernels::Matrix matrix, int block);

/// The scratch that the next two need.
std::size_t staging_floats(const model::Matrix& source, const kernels::Matrix& to);

/// The inputs that stay in float at int8. `gains` are those of the norm before the matrix.
void choose_exact_columns(const model::Matrix& source, const model::Weight& gains,
                          std::span<int> columns, std::span<float> staging);

/// Packs the chunk that starts at output `first`, whose blocks are the first of `to`.
void pack_chunk(const kernels::Kernels& kernels, const model::Matrix& source, int first,
                const kernels::Matrix& to, std::span<float> staging);

}  // namespace gpt2::cpu
