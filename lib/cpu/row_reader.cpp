#include "cpu/row_reader.hpp"

#include <algorithm>
#include <cstring>

#include "cpu/int8_rows.hpp"
#include "cpu/packer.hpp"

namespace gpt2::cpu {
namespace {

using kernels::block_panels;
using kernels::lanes;

/// Staging serves for packing a chunk, and then for one block of it as rows, which is no larger.
std::size_t floats_for(const model::Matrix& source, const kernels::Matrix& chunk) {
  return std::max(staging_floats(source, chunk), block_panels * chunk.panel_bytes / sizeof(float));
}

/// A panel of floats is [inputs][lanes].
template <std::size_t Size>
void turn_panels(const kernels::Matrix& matrix, int block, std::byte* rows) {
  const std::size_t inputs = std::size_t{kernels::group_inputs} * matrix.groups;
  for (int row = 0; row < kernels::block_outputs; ++row) {
    const std::byte* lane = panel_of(matrix, block, row / lanes) + row % lanes * Size;
    for (std::size_t i = 0; i < inputs; ++i) {
      std::memcpy(rows + (row * inputs + i) * Size, lane + i * lanes * Size, Size);
    }
  }
}

}  // namespace

RowReader::RowReader(const kernels::Kernels& kernels, const model::Matrix& source,
                     Precision precision, const model::Weight* gains)
    : kernels_(kernels),
      source_(source),
      chunk_(matrix_layout(source.inputs(), chunk_outputs, precision, gains != nullptr)),
      panels_(bytes_of(chunk_)),
      staging_(floats_for(source, chunk_)) {
  chunk_.panels = panels_.data();
  if (gains == nullptr || precision != Precision::int8) return;
  exact_inputs_.resize(kernels::exact_inputs);
  choose_exact_columns(source, *gains, exact_inputs_, staging_);
  chunk_.exact_columns = exact_inputs_.data();
}

std::uint64_t RowReader::memory_bytes(const model::Matrix& source, Precision precision) {
  const kernels::Matrix chunk = matrix_layout(source.inputs(), chunk_outputs, precision, true);
  return bytes_of(chunk) + (floats_for(source, chunk) + kernels::exact_inputs) * sizeof(float);
}

model::Int8Rows RowReader::next() {
  const int block = next_output_ % chunk_outputs / kernels::block_outputs;
  if (block == 0) pack_chunk(kernels_, source_, next_output_, chunk_, staging_);
  next_output_ += kernels::block_outputs;

  if (chunk_.format == kernels::Format::int8) {
    const model::Int8Rows rows = int8_rows_in(staging_, chunk_);
    copy_from_block(chunk_, block, rows);
    return rows;
  }
  const auto values =
      std::as_writable_bytes(std::span(staging_)).first(block_panels * chunk_.panel_bytes);
  const auto turn = chunk_.format == kernels::Format::f16 ? turn_panels<2> : turn_panels<4>;
  turn(chunk_, block, values.data());
  return {.count = kernels::block_outputs, .values = values, .scales = {}, .exact = {}};
}

}  // namespace gpt2::cpu
