// Between plain int8 panels and the two planes of a split matrix.
//
// The high plane keeps the order of a panel, since it is read whole. In the low plane, each four
// outputs have cache lines of their own, so that theirs can be read and no others. Single outputs
// would save a little more there, but turning them back into panels would halve the speed of
// `join`.
#pragma once

#include "kernels/cpu/panels.hpp"
#include "kernels/cpu/tile.hpp"

namespace gpt2::kernels::GPT2_ISA {

/// Writes the plain weights whose bits are in a vector of each plane.
inline void join(Bytes high, Bytes low, std::uint8_t* to) {
  store(to, blend_nibbles(high, low));
  store(to + plane_bytes, blend_nibbles(nibbles_up(high), nibbles_down(low)));
}

/// Writes one group of one panel as a plain matrix has it, and asks for the low bits `ahead` bytes
/// on.
inline void join(const Matrix& matrix, int panel, int group, std::uint8_t* to,
                 std::ptrdiff_t ahead = 0) {
  const std::uint8_t* high_bits = high_bits_of(matrix, panel, group);
  const std::uint8_t* low_bits = low_bits_of(matrix, panel, group);
  const std::uint8_t* const quarters[] = {low_bits, low_bits + quarter_bytes,
                                          low_bits + 2 * quarter_bytes,
                                          low_bits + 3 * quarter_bytes};
#pragma GCC unroll 1
  for (int i = 0; i < plane_vectors; ++i, to += sizeof(Bytes)) {
    prefetch(low_bits + i * sizeof(Bytes), ahead);
    join(load_bytes(high_bits + i * sizeof(Bytes)), load_bytes(quarters, i * quarter_step), to);
  }
}

/// For each output of one plain group: the length of its low bits as a vector, with 7.5 taken from
/// each.
inline Vec low_norms(const std::uint8_t* weights) {
  std::uint16_t squares[sizeof(Bytes)] = {};
  for (std::size_t at = 0; at < group_weights; at += sizeof(Bytes)) {
    for (std::size_t i = 0; i < sizeof(Bytes); ++i) {
      const int doubled = 2 * (weights[at + i] % 16) - 15;
      squares[i] = std::uint16_t(squares[i] + doubled * doubled);
    }
  }
  float norms[lanes];
  for (int lane = 0; lane < lanes; ++lane) {
    const std::uint16_t* four = squares + 4 * lane;
    norms[lane] = square_root(float(four[0] + four[1] + four[2] + four[3])) / 2;
  }
  return load(norms);
}

inline void split_panel(const Matrix& from, int from_panel, const Matrix& to, int panel) {
  std::memcpy(panel_of(to, panel), panel_of(from, from_panel), from.groups_offset);
  Vec largest = zero();
  for (int group = 0; group < from.groups; ++group) {
    const auto* weights = group_of<std::uint8_t>(from, from_panel, group);
    std::uint8_t* high_bits = high_bits_of(to, panel, group);
    std::uint8_t* low_bits = low_bits_of(to, panel, group);
    for (int i = 0; i < plane_vectors; ++i) {
      const Bytes first = load_bytes(weights + i * sizeof(Bytes));
      const Bytes second = load_bytes(weights + i * sizeof(Bytes) + plane_bytes);
      store(high_bits + i * sizeof(Bytes), blend_nibbles(first, nibbles_down(second)));
      std::uint8_t low[sizeof(Bytes)];
      store(low, blend_nibbles(nibbles_up(second), first));
      for (int quarter = 0; quarter < 4; ++quarter) {
        std::memcpy(low_bits + quarter * quarter_bytes + i * quarter_step,
                    low + quarter * quarter_step, quarter_step);
      }
    }
    largest = max(largest, low_norms(weights));
  }
  store(low_norms_of(to, panel), largest);
}

inline void split(const Matrix& from, const Matrix& to, int block) {
  for (int i = 0; i < block_panels; ++i) split_panel(from, i, to, block * block_panels + i);
}

}  // namespace gpt2::kernels::GPT2_ISA
