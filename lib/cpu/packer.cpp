#include "cpu/packer.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "cpu/int8_rows.hpp"

namespace gpt2::cpu {
namespace {

using kernels::block_outputs;
using kernels::group_inputs;
using kernels::lanes;

Precision precision_of(const kernels::Matrix& matrix) {
  if (matrix.format == kernels::Format::int8) return Precision::int8;
  return matrix.format == kernels::Format::f16 ? Precision::f16 : Precision::f32;
}

/// What one panel of a split matrix has in each plane.
std::size_t plane_bytes(const kernels::Matrix& matrix) {
  return std::size_t{lanes} * matrix.groups * group_inputs / 2;
}

struct Chunk {
  const kernels::Kernels& kernels;
  const model::Matrix& source;
  int first;
  int outputs;  ///< With the padding.
  const kernels::Matrix& to;
  std::span<float> staging;
};

/// From a tensor with a row for each input.
void pack_group(const Chunk& chunk, int group) {
  const model::Weight& weight = chunk.source.weight;
  const int rows = std::min(group_inputs, weight.rows - group * group_inputs);
  const int columns = std::min(chunk.outputs, weight.columns - chunk.first);
  const std::size_t stride = chunk.outputs;
  if (rows < group_inputs || columns < chunk.outputs) std::ranges::fill(chunk.staging, 0.F);

  // Whole rows without padding come in one read.
  const int at_once = weight.columns == chunk.outputs ? rows : 1;
  for (int row = 0; row < rows; row += at_once) {
    weight.read(group * group_inputs + row, chunk.first,
                chunk.staging.subspan(row * stride, std::size_t(at_once) * columns),
                precision_of(chunk.to));
  }
  for (int output = 0; output < chunk.outputs; output += lanes) {
    chunk.kernels.pack(chunk.to, output / lanes, group, &chunk.staging[output], stride);
  }
}

/// From a tensor with a row for each output.
void pack_panel(const Chunk& chunk, int panel) {
  const model::Weight& weight = chunk.source.weight;
  const std::size_t width = weight.columns;
  const int first_row = chunk.first + panel * lanes;
  const int rows = std::clamp(weight.rows - first_row, 0, lanes);
  weight.read(first_row, 0, chunk.staging.first(rows * width), precision_of(chunk.to));

  for (int group = 0; group < chunk.to.groups; ++group) {
    const int first = group * group_inputs;
    const int inputs = std::min(group_inputs, weight.columns - first);
    std::array<std::array<float, lanes>, group_inputs> turned{};
    for (int row = 0; row < rows; ++row) {
      for (int i = 0; i < inputs; ++i) turned[i][row] = chunk.staging[row * width + first + i];
    }
    chunk.kernels.pack(chunk.to, panel, group, turned[0].data(), lanes);
  }
}

/// From a converted file, where the arithmetic is already done.
void copy_quantized(const Chunk& chunk) {
  for (int output = 0; output < chunk.outputs; output += block_outputs) {
    const model::Int8Rows rows = int8_rows_in(chunk.staging, chunk.to);
    chunk.source.quantized->read(chunk.first + output, rows);
    copy_into_block(rows, chunk.to, output / block_outputs);
  }
}

void pack_plain(const Chunk& chunk) {
  const int panels = chunk.outputs / lanes;
  for (int panel = 0; panel < panels; ++panel) {
    std::fill_n(panel_of(chunk.to, panel / kernels::block_panels, panel % kernels::block_panels),
                chunk.to.groups_offset, std::byte{});
  }
  if (chunk.source.quantized) {
    copy_quantized(chunk);
  } else if (chunk.source.row_per_output) {
    for (int panel = 0; panel < panels; ++panel) pack_panel(chunk, panel);
  } else {
    for (int group = 0; group < chunk.to.groups; ++group) pack_group(chunk, group);
  }
}

/// Each block of a split matrix is first packed as a plain one, at the end of the staging memory.
kernels::Matrix plain_block(const model::Matrix& source) {
  return matrix_layout(source.inputs(), block_outputs, Precision::int8, true);
}

void pack_split(const Chunk& chunk) {
  kernels::Matrix plain = plain_block(chunk.source);
  const std::span room = chunk.staging.last(bytes_of(plain) / sizeof(float));
  plain.panels = std::as_writable_bytes(room).data();
  plain.exact_columns = chunk.to.exact_columns;
  for (int output = 0; output < chunk.outputs; output += block_outputs) {
    pack_plain({chunk.kernels, chunk.source, chunk.first + output, block_outputs, plain,
                chunk.staging.first(chunk.staging.size() - room.size())});
    chunk.kernels.split(plain, chunk.to, output / block_outputs);
  }
}

}  // namespace

kernels::Matrix matrix_layout(int inputs, int outputs, Precision precision,
                              bool has_exact_columns) {
  constexpr std::size_t half_vector = lanes * sizeof(std::uint16_t);
  kernels::Matrix layout{};
  layout.groups = divide_up(inputs, group_inputs);
  std::size_t weight_bytes = 1;
  if (precision == Precision::int8) {
    layout.format = kernels::Format::int8;
    layout.scales_offset = has_exact_columns ? kernels::exact_inputs * half_vector : 0;
    layout.groups_offset = layout.scales_offset + round_up(layout.groups, 2) * half_vector;
  } else {
    layout.format = precision == Precision::f16 ? kernels::Format::f16 : kernels::Format::f32;
    weight_bytes = precision == Precision::f16 ? 2 : 4;
  }
  layout.panel_bytes = layout.groups_offset + weight_bytes * layout.groups * group_inputs * lanes;
  layout.stream_bytes = divide_up(outputs, block_outputs) * layout.panel_bytes;
  return layout;
}

kernels::Matrix split_layout(kernels::Matrix plain) {
  const std::size_t blocks = plain.stream_bytes / plain.panel_bytes;
  plain.split = true;
  plain.groups_offset += lanes * sizeof(float);
  plain.panel_bytes = plain.groups_offset + plane_bytes(plain);
  plain.low_offset = blocks * plain.panel_bytes;
  plain.stream_bytes = plain.low_offset + blocks * plane_bytes(plain);
  return plain;
}

kernels::Matrix from_block(kernels::Matrix matrix, int block) {
  matrix.panels = panel_of(matrix, block, 0);
  if (matrix.split) matrix.low_offset -= block * (matrix.panel_bytes - plane_bytes(matrix));
  return matrix;
}

std::size_t staging_floats(const model::Matrix& source, const kernels::Matrix& to) {
  const std::size_t block = to.split ? bytes_of(plain_block(source)) / sizeof(float) : 0;
  if (source.quantized) return block + int8_rows_floats(to.groups);
  if (source.row_per_output) return block + std::size_t{lanes} * source.inputs();
  return block + std::size_t{group_inputs} * std::min(chunk_outputs, padded_outputs(source));
}

// GPT-2's last layer norm blows a few dimensions up to hundreds of times the others' size, and its
// gains tell which.
void choose_exact_columns(const model::Matrix& source, const model::Weight& gains,
                          std::span<int> columns, std::span<float> staging) {
  if (source.quantized) return source.quantized->read_exact_inputs(columns);
  const std::span sizes = staging.first(source.inputs());
  gains.read(0, 0, sizes, Precision::f32);
  for (float& size : sizes) size = std::abs(size);
  for (int& column : columns) {
    const auto largest = std::ranges::max_element(sizes);
    column = *largest < 0 ? -1 : static_cast<int>(largest - sizes.begin());
    *largest = -1;
  }
}

void pack_chunk(const kernels::Kernels& kernels, const model::Matrix& source, int first,
                const kernels::Matrix& to, std::span<float> staging) {
  const int outputs = std::min(chunk_outputs, padded_outputs(source) - first);
  (to.split ? pack_split : pack_plain)({kernels, source, first, outputs, to, staging});
}

}  // namespace gpt2::cpu
