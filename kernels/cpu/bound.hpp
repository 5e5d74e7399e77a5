// Upper bounds on the outputs of a split matrix from half of its bytes, and the exact outputs of
// the few that the bounds do not rule out.
//
// An output is a sum over groups of an integer dot product times a scale that is not negative. With
// the weights' high bits alone, the dot product with the inputs x lacks l.x, where l is the low
// bits. By Cauchy-Schwarz,
//
//     l.x = 7.5 sum(x) + (l - 7.5).x <= 7.5 sum(x) + |l - 7.5| |x|.
//
// The whole dot product is an integer below 2^22, so a float holds it exactly, and rounding never
// puts a smaller number above a larger one. So the very operations of `multiply`, done on these
// upper bounds, give an upper bound on its result.
#pragma once

#include "kernels/cpu/multiply.hpp"

namespace gpt2::kernels::GPT2_ISA {

/// The most that the low bits can add to each dot product of a panel.
inline Vec most_from_low_bits(Vec low_norms, const QuantizedGroup& inputs) {
  // The offset is -128 sum(x). Both terms are below 2^17, so adding 1 covers all their rounding.
  const float middle = float(inputs.offset) * (-7.5F / 128) + 1;
  return low_norms * splat(inputs.norm) + splat(middle);
}

template <int Rows>
void add_bound(BlockSums* sums, const Matrix& matrix, const Inputs& inputs, const Place& at) {
  constexpr int panels = tile_panels(Rows, int8_sums);
  constexpr int half = group_inputs / 2;
  const QuantizedGroup* groups = inputs.quantized + std::size_t(at.group) * inputs.rows + at.row;
  const std::uint8_t* high_bits = high_bits_of(matrix, at.panel, at.group);
  const std::size_t stream_bytes = matrix.stream_bytes;
  const std::ptrdiff_t ahead = stream_ahead;

  for (int first = 0; first < block_panels; first += panels) {
    // Memory serves an even flow of requests best, so each half asks ahead in half of the streams.
    const auto read = [&](int panel, int step, int turn) {
      const std::uint8_t* line = high_bits + (first + panel) * stream_bytes + step * sizeof(Bytes);
      if (panel % 2 == turn) prefetch(line, ahead);
      return load_weights<Rows>(line);
    };
    Tile<Rows, panels, Ints> tile;
    tile.each([&](Ints& sum, int row, int /*panel*/) { sum = start_dots(groups[row].offset); });
    accumulate(tile, groups, 0, half,
               [&](int panel, int step) { return blend_nibbles(read(panel, step, 0), Bytes{}); });
    accumulate(tile, groups, half, half, [&](int panel, int step) {
      return blend_nibbles(nibbles_up(read(panel, step, 1)), Bytes{});
    });

    Vec norms[panels];
    Vec scales[panels];
    for (int i = 0; i < panels; ++i) {
      norms[i] = load(low_norms_of(matrix, at.panel + first + i));
      scales[i] = load(scales_of(matrix, at.panel + first + i, at.group));
    }
    tile.each([&](Ints& sum, int row, int panel) {
      Vec& total = sums[row][first + panel];
      total = fma(to_floats(sum) + most_from_low_bits(norms[panel], groups[row]),
                  scales[panel] * splat(groups[row].scale), total);
    });
  }
}

inline void add_bounds(BlockSums* sums, const Matrix& matrix, const Inputs& inputs,
                       const Product& product, int panel) {
  for (int group = 0; group < matrix.groups; ++group) {
    each_tile<int8_tile_rows>(product.rows, [&]<int Rows>(int row, int /*index*/) {
      add_bound<Rows>(sums + row, matrix, inputs, {product.first_row + row, panel, group, {}});
    });
  }
}

inline void bound(const Matrix& matrix, const Inputs& inputs, const Product& product) {
  multiply_with(add_bounds, matrix, inputs, product);
}

/// A block made of any 16 quarter panels of a split matrix. If there are fewer, the last repeats.
class PickedBlock {
 public:
  static constexpr int quarters = block_outputs / quarter_lanes;

  PickedBlock(const Matrix& matrix, const int* firsts, int count) {
    for (int i = 0; i < quarters; ++i) {
      const int output = firsts[smaller(i, count - 1)];
      const int quarter = output % lanes / quarter_lanes;
      halves_[i] = exact_of(matrix, output / lanes) + quarter * quarter_lanes;
      high_bits_[i / 4][i % 4] = high_bits_of(matrix, output / lanes, 0) + quarter * quarter_step;
      low_bits_[i / 4][i % 4] = low_bits_of(matrix, output / lanes, 0) + quarter * quarter_bytes;
    }
  }

  /// Copies the exact weights and the scales, which are so many vectors of f16 in each panel.
  void copy_halves(int vectors, Half* to) const {
    for (int i = 0; i < quarters; ++i) {
      for (int vector = 0; vector < vectors; ++vector) {
        std::memcpy(to + (i / 4 * vectors + vector) * lanes + i % 4 * quarter_lanes,
                    halves_[i] + vector * lanes, quarter_lanes * sizeof(Half));
      }
    }
  }

  /// Writes a group's plain weights, and asks for the low bits of a group of `later`.
  void join_group(int group, std::uint8_t* to, const PickedBlock& later, int later_group) const {
    for (int panel = 0; panel < block_panels; ++panel) {
      for (int i = 0; i < plane_vectors; ++i) {
        prefetch(later.low_bits_[panel][i / 4], later_group * plane_bytes + i % 4 * sizeof(Bytes));
        join(load_bytes(high_bits_[panel], group * plane_bytes + i * sizeof(Bytes)),
             load_bytes(low_bits_[panel], group * plane_bytes + i * quarter_step),
             to + panel * group_weights + i * sizeof(Bytes));
      }
    }
  }

 private:
  const Half* halves_[quarters];
  const std::uint8_t* high_bits_[block_panels][4];
  const std::uint8_t* low_bits_[block_panels][4];
};

inline void multiply_quarters(const Matrix& matrix, const Inputs& inputs, const Product& product,
                              const int* firsts, int count) {
  const int vectors = exact_inputs + matrix.groups;
  // A matrix of one block, with only the f16 parts of its panels. The int8 weights are in `joined`.
  Half halves[block_panels * (exact_inputs + max_split_groups) * lanes];
  Matrix picked = matrix;
  picked.panels = reinterpret_cast<std::byte*>(halves);
  picked.stream_bytes = vectors * lanes * sizeof(Half);

  for (; count > 0; count -= PickedBlock::quarters, firsts += PickedBlock::quarters) {
    const int skip = count > PickedBlock::quarters ? PickedBlock::quarters : 0;
    const PickedBlock block(matrix, firsts, count);
    const PickedBlock next(matrix, firsts + skip, count - skip);
    block.copy_halves(vectors, halves);
    BlockSums sums[max_multiply_rows];
    start_block(sums, picked, inputs, product, 0);
    for (int group = 0; group < matrix.groups; ++group) {
      alignas(64) std::uint8_t joined[block_panels * group_weights];
      const int later = group + 2;
      block.join_group(group, joined, later < matrix.groups ? block : next, later % matrix.groups);
      each_tile<int8_tile_rows>(product.rows, [&]<int Rows>(int row, int /*index*/) {
        Int8Groups::add<Rows>(sums + row, picked, inputs,
                              {product.first_row + row, 0, group, {halves, 0, 0}}, joined,
                              group_weights);
      });
    }

    for (int row = 0; row < product.rows; ++row) {
      float outputs[block_outputs];
      // `multiply` adds a bias of 0, which turns -0 into 0.
      for (int i = 0; i < block_panels; ++i) store(outputs + i * lanes, sums[row][i] + zero());
      for (int i = 0; i < smaller(count, PickedBlock::quarters); ++i) {
        std::memcpy(product.to + (product.first_row + row) * product.to_stride + firsts[i],
                    outputs + i * quarter_lanes, quarter_lanes * sizeof(float));
      }
    }
  }
}

}  // namespace gpt2::kernels::GPT2_ISA
