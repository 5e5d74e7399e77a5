#include "cpu/int8_rows.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>

#include "cpu/packer.hpp"

namespace gpt2::cpu {
namespace {

using kernels::block_outputs;
using kernels::block_panels;
using kernels::exact_inputs;
using kernels::group_inputs;
using kernels::lanes;

using Half = std::uint16_t;
/// Four weights, which lie together on both sides.
using Quad = std::uint32_t;
/// The kernels' weights are unsigned: 128 more than the file's.
constexpr Quad signs = 0x80808080;

/// Turns [rows][columns] into [columns][rows].
void transpose_halves(const std::byte* __restrict from, std::size_t rows, std::size_t columns,
                      std::byte* __restrict to) {
  for (std::size_t column = 0; column < columns; ++column) {
    for (std::size_t row = 0; row < rows; ++row) {
      std::memcpy(to + (column * rows + row) * sizeof(Half),
                  from + (row * columns + column) * sizeof(Half), sizeof(Half));
    }
  }
}

#if defined(__GNUC__) || defined(__clang__)
using Four [[gnu::vector_size(4 * sizeof(Quad))]] = Quad;
void prefetch_to_write(const void* address) { __builtin_prefetch(address, 1); }
#else
using Four = std::array<Quad, 4>;
void prefetch_to_write(const void* /*address*/) {}
Four operator^(Four a, Quad b) { return {a[0] ^ b, a[1] ^ b, a[2] ^ b, a[3] ^ b}; }
#endif

/// The same, flipping `signs`, for sides that are multiples of 4. It is most of a load's own work,
/// and compilers do not find the shuffles.
void transpose_quads(const std::byte* __restrict from, std::size_t rows, std::size_t columns,
                     std::byte* __restrict to) {
  constexpr std::size_t ahead_bytes = 2048;
  const std::size_t room_bytes = rows * columns * sizeof(Quad);
  for (std::size_t column = 0; column < columns; column += 4) {
    for (std::size_t row = 0; row < rows; row += 4) {
      // A store that waits for its line holds up those behind it.
      const std::size_t written = (column * rows + 4 * row) * sizeof(Quad);
      prefetch_to_write(to + std::min(written + ahead_bytes, room_bytes - 1));
      std::array<Four, 4> tile{};
      for (std::size_t i = 0; i < 4; ++i) {
        std::memcpy(&tile[i], from + ((row + i) * columns + column) * sizeof(Quad), sizeof(Four));
      }
      // Interleaving twice is a transposition.
      for (int round = 0; round < 2; ++round) {
        const auto low = [](Four a, Four b) { return Four{a[0], b[0], a[1], b[1]}; };
        const auto high = [](Four a, Four b) { return Four{a[2], b[2], a[3], b[3]}; };
        tile = {low(tile[0], tile[2]), high(tile[0], tile[2]), low(tile[1], tile[3]),
                high(tile[1], tile[3])};
      }
      for (std::size_t i = 0; i < 4; ++i) {
        const Four flipped = tile[i] ^ signs;
        std::memcpy(to + ((column + i) * rows + row) * sizeof(Quad), &flipped, sizeof(Four));
      }
    }
  }
}

/// Where one panel's rows start.
std::byte* part_of(std::span<std::byte> rows, int panel) {
  return rows.data() + rows.size() / block_panels * panel;
}

std::size_t quads_of(const kernels::Matrix& matrix) {
  return matrix.groups * (group_inputs / sizeof(Quad));
}

}  // namespace

std::size_t int8_rows_floats(int groups) {
  const std::size_t row_bytes =
      groups * (group_inputs + sizeof(Half)) + exact_inputs * sizeof(Half);
  return block_outputs / sizeof(float) * row_bytes;
}

model::Int8Rows int8_rows_in(std::span<float> scratch, const kernels::Matrix& matrix) {
  std::span<std::byte> rest = std::as_writable_bytes(scratch);
  const auto take = [&](std::size_t row_bytes) {
    const std::span<std::byte> taken = rest.first(block_outputs * row_bytes);
    rest = rest.subspan(taken.size());
    return taken;
  };
  return {.count = block_outputs,
          .values = take(quads_of(matrix) * sizeof(Quad)),
          .scales = take(matrix.groups * sizeof(Half)),
          .exact = take(matrix.exact_columns != nullptr ? exact_inputs * sizeof(Half) : 0)};
}

void copy_into_block(const model::Int8Rows& from, const kernels::Matrix& to, int block) {
  for (int i = 0; i < block_panels; ++i) {
    std::byte* panel = panel_of(to, block, i);
    if (!from.exact.empty()) transpose_halves(part_of(from.exact, i), lanes, exact_inputs, panel);
    transpose_halves(part_of(from.scales, i), lanes, to.groups, panel + to.scales_offset);
    transpose_quads(part_of(from.values, i), lanes, quads_of(to), panel + to.groups_offset);
  }
}

void copy_from_block(const kernels::Matrix& from, int block, const model::Int8Rows& to) {
  for (int i = 0; i < block_panels; ++i) {
    const std::byte* panel = panel_of(from, block, i);
    if (!to.exact.empty()) transpose_halves(panel, exact_inputs, lanes, part_of(to.exact, i));
    transpose_halves(panel + from.scales_offset, from.groups, lanes, part_of(to.scales, i));
    transpose_quads(panel + from.groups_offset, quads_of(from), lanes, part_of(to.values, i));
  }
}

}  // namespace gpt2::cpu
