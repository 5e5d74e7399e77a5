// Rows times a packed matrix, with the bias and what follows fused in.
//
// A block's sums wait in the first-level cache while its groups go by. Each group's weights are
// read from memory once and used by every row, while the next group's are on their way.
#pragma once

#include "kernels/cpu/functions.hpp"
#include "kernels/cpu/pack.hpp"
#include "kernels/cpu/tile.hpp"

namespace gpt2::kernels::GPT2_ISA {

/// How far ahead a lone register tile asks for weights. Half of it, or twice, is slower.
constexpr std::ptrdiff_t stream_ahead = 1024;

using BlockSums = Vec[block_panels];

/// Where one register tile works.
struct Place {
  int row;
  int panel;
  int group;
  Lookahead ahead;
};

template <int Rows, int Depth, class Weight>
void add_floats(BlockSums* sums, const float* inputs, const Weight* first_panel,
                std::size_t stream_bytes, Lookahead ahead) {
  constexpr int panels = tile_panels(Rows);
  for (int first = 0; first < block_panels; first += panels) {
    const Weight* weights[panels];
    for (int i = 0; i < panels; ++i) {
      weights[i] = first_panel + (first + i) * (stream_bytes / sizeof(Weight));
    }
    Tile<Rows, panels> tile;
    tile.each([&](Vec& sum, int row, int panel) { sum = sums[row][first + panel]; });
    accumulate(tile, Depth, inputs, Depth, weights, lanes, ahead);
    tile.each([&](Vec& sum, int row, int panel) { sums[row][first + panel] = sum; });
  }
}

template <class FloatWeight>
struct FloatGroups {
  static constexpr int tile_rows = float_tile_rows;
  static constexpr int steps = group_inputs;
  static constexpr int group_bytes = group_weights * sizeof(FloatWeight);

  template <int Rows>
  static void add(BlockSums* sums, const Matrix& matrix, const Inputs& inputs, const Place& at) {
    add_floats<Rows, group_inputs>(
        sums, inputs.floats + (std::size_t(at.group) * inputs.rows + at.row) * group_inputs,
        group_of<FloatWeight>(matrix, at.panel, at.group), matrix.stream_bytes, at.ahead);
  }
};

struct Int8Groups {
  static constexpr int tile_rows = int8_tile_rows;
  static constexpr int steps = group_inputs / 4;
  static constexpr int group_bytes = group_weights;

  template <int Rows>
  static void add(BlockSums* sums, const Matrix& matrix, const Inputs& inputs, const Place& at) {
    constexpr int panels = tile_panels(Rows, int8_sums);
    const QuantizedGroup* groups = inputs.quantized + std::size_t(at.group) * inputs.rows + at.row;
    const std::size_t stream_bytes = matrix.stream_bytes;

    for (int first = 0; first < block_panels; first += panels) {
      const auto* weights = group_of<std::uint8_t>(matrix, at.panel + first, at.group);
      Tile<Rows, panels, Ints> tile;
      tile.each([&](Ints& sum, int row, int /*panel*/) { sum = start_dots(groups[row].offset); });

      Lookahead ahead = at.ahead;
#pragma GCC unroll 1
      for (int i = 0; i < group_inputs; i += 4, ahead.start += ahead.step) {
        Bytes loaded[panels];
#pragma GCC unroll 8
        for (int panel = 0; panel < panels; ++panel) {
          loaded[panel] = load_bytes(weights + panel * stream_bytes + i * lanes);
          prefetch(weights + panel * stream_bytes, ahead.start);
        }
        tile.each([&](Ints& sum, int row, int panel) {
          std::int32_t four = 0;
          std::memcpy(&four, groups[row].values + i, sizeof four);
          sum = dot4(sum, loaded[panel], four);
        });
      }

      Vec scales[panels];
      for (int i = 0; i < panels; ++i) {
        scales[i] = load(scales_of(matrix, at.panel + first + i, at.group));
      }
      tile.each([&](Ints& sum, int row, int panel) {
        Vec& total = sums[row][first + panel];
        total = fma(to_floats(sum), scales[panel] * splat(groups[row].scale), total);
      });
    }
  }
};

template <class Groups>
void add_groups(BlockSums* sums, const Matrix& matrix, const Inputs& inputs, const Product& product,
                int panel) {
  for (int group = 0; group < matrix.groups; ++group) {
    // After a panel's last group come the next block's scales.
    const std::ptrdiff_t next =
        Groups::group_bytes +
        (group + 1 < matrix.groups ? 0 : std::ptrdiff_t(matrix.groups_offset));
    each_tile<Groups::tile_rows>(product.rows, [&]<int Rows>(int row, int index, int tiles) {
      // Each tile asks for its share of the next group, so that memory is never left idle.
      const int share = (Groups::group_bytes + tiles - 1) / tiles;
      const Lookahead ahead{tiles == 1 ? stream_ahead : next + index * share,
                            (share + Groups::steps - 1) / Groups::steps};
      Groups::template add<Rows>(sums + row, matrix, inputs,
                                 {product.first_row + row, panel, group, ahead});
    });
  }
}

inline void add_exact_columns(BlockSums* sums, const Matrix& matrix, const Inputs& inputs,
                              const Product& product, int panel) {
  each_tile<float_tile_rows>(product.rows, [&]<int Rows>(int row, int /*index*/, int /*tiles*/) {
    add_floats<Rows, exact_inputs>(sums + row,
                                   inputs.exact + (product.first_row + row) * exact_inputs,
                                   exact_of(matrix, panel), matrix.stream_bytes,
                                   {std::ptrdiff_t(matrix.groups_offset), sizeof(Vec)});
  });
}

inline void finish(const BlockSums* sums, const Product& product, int block) {
  BlockSums bias;
  for (int i = 0; i < block_panels; ++i) {
    bias[i] =
        product.bias != nullptr ? load(product.bias + block * block_outputs + i * lanes) : zero();
  }
  const auto write = [&](auto result) {
    for (int row = 0; row < product.rows; ++row) {
      float* to =
          product.to + (product.first_row + row) * product.to_stride + block * block_outputs;
      for (int i = 0; i < block_panels; ++i, to += lanes)
        store(to, result(sums[row][i] + bias[i], to));
    }
  };
  switch (product.then) {
    case Then::store:
      return write([](Vec sum, const float* /*old*/) { return sum; });
    case Then::add:
      return write([](Vec sum, const float* old) { return load(old) + sum; });
    case Then::gelu_tanh:
      return write([](Vec sum, const float* /*old*/) { return gelu_tanh(sum); });
    case Then::gelu_erf:
      return write([](Vec sum, const float* /*old*/) { return gelu_erf(sum); });
    case Then::relu:
      return write([](Vec sum, const float* /*old*/) { return max(zero(), sum); });
  }
}

using AddGroups = void(BlockSums* sums, const Matrix&, const Inputs&, const Product&, int panel);

inline void multiply_with(AddGroups* add, const Matrix& matrix, const Inputs& inputs,
                          const Product& product) {
  BlockSums sums[max_multiply_rows];
  for (int block = product.first_block; block < product.first_block + product.blocks; ++block) {
    const int panel = block * block_panels;
    for (int i = 0; i < block_panels; ++i) {
      // Added last, the bias has time to arrive.
      if (product.bias != nullptr) prefetch(product.bias + (panel + i) * lanes);
      // The tiles' own requests step over as much as the scales take.
      for (std::size_t at = 0; at < matrix.groups_offset; at += sizeof(Vec)) {
        prefetch(panel_of(matrix, panel + i) + at, stream_ahead);
      }
      for (int row = 0; row < product.rows; ++row) sums[row][i] = zero();
    }
    if (matrix.exact_columns != nullptr) add_exact_columns(sums, matrix, inputs, product, panel);
    add(sums, matrix, inputs, product, panel);
    finish(sums, product, block);
  }
}

inline void multiply(const Matrix& matrix, const Inputs& inputs, const Product& product) {
  AddGroups* add = add_groups<Int8Groups>;
  if (matrix.format == Format::f16) add = add_groups<FloatGroups<Half>>;
  if (matrix.format == Format::f32) add = add_groups<FloatGroups<float>>;
  multiply_with(add, matrix, inputs, product);
}

}  // namespace gpt2::kernels::GPT2_ISA
