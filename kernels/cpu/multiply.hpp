// Rows times a packed matrix, with the bias and what follows fused in.
//
// A block's sums wait in the first-level cache while its groups go by. Each group's weights are
// read from memory once and used by every row, while the next group's are on their way.
#pragma once

#include "kernels/cpu/functions.hpp"
#include "kernels/cpu/planes.hpp"
#include "kernels/cpu/tile.hpp"

namespace gpt2::kernels::GPT2_ISA {

/// How far ahead a lone register tile asks for weights. Zen 4 does best at 1 KiB, and Zen 5 at 2
/// KiB.
constexpr std::ptrdiff_t stream_ahead = 1536;

using BlockSums = Vec[block_panels];

/// Memory to ask for while a tile works: in each stream, `step` bytes further at each step.
struct Lookahead {
  const void* base;  ///< In the first stream.
  std::ptrdiff_t start;
  std::ptrdiff_t step;
};

/// Where one register tile works.
struct Place {
  int row;
  int panel;
  int group;
  Lookahead ahead;
};

/// Each of several tiles asks for its share of some bytes, so that memory is never left idle.
struct Shares {
  int steps;
  int step;

  Shares(int bytes, int tiles, int tile_steps)
      : steps(tile_steps), step(round_up(bytes, tiles * steps) / (tiles * steps)) {}
  Lookahead of(int tile, const void* base, std::ptrdiff_t start) const {
    return {base, start + tile * steps * step, step};
  }
};

/// In its first groups, a tile asks for the lines that its results will go to.
inline void prefetch_outputs(const Product& product, int row, int rows, int panel, int group) {
  if (group >= block_panels) return;
  const float* to =
      product.to + (product.first_row + row) * product.to_stride + (panel + group) * lanes;
  for (int i = 0; i < rows; ++i) prefetch(to + i * product.to_stride, 0);
}

template <int Rows, int Depth, class Weight>
void add_floats(BlockSums* sums, const float* inputs, const Weight* first_panel,
                std::size_t stream_bytes, Lookahead ahead) {
  constexpr int panels = tile_panels(Rows);
  for (int first = 0; first < block_panels; first += panels) {
    Tile<Rows, panels> tile;
    tile.each([&](Vec& sum, int row, int panel) { sum = sums[row][first + panel]; });
    accumulate(tile, Depth, inputs, Depth, [&](int panel, int i) {
      const std::size_t stream = (first + panel) * stream_bytes;
      prefetch(ahead.base, stream + ahead.start + i * ahead.step);
      return load(first_panel + stream / sizeof(Weight) + i * lanes);
    });
    tile.each([&](Vec& sum, int row, int panel) { sums[row][first + panel] = sum; });
  }
}

template <class FloatWeight>
struct FloatGroups {
  using Weight = FloatWeight;
  static constexpr int tile_rows = float_tile_rows;
  static constexpr int steps = group_inputs;

  template <int Rows>
  static void add(BlockSums* sums, const Matrix& /*matrix*/, const Inputs& inputs, const Place& at,
                  const Weight* first_panel, std::size_t panel_stride) {
    add_floats<Rows, group_inputs>(
        sums, inputs.floats + (std::size_t(at.group) * inputs.rows + at.row) * group_inputs,
        first_panel, panel_stride, at.ahead);
  }
};

struct Int8Groups {
  using Weight = std::uint8_t;
  static constexpr int tile_rows = int8_tile_rows;
  static constexpr int steps = group_inputs / 4;

  template <int Rows>
  static void add(BlockSums* sums, const Matrix& matrix, const Inputs& inputs, const Place& at,
                  const Weight* first_panel, std::size_t panel_stride) {
    constexpr int panels = tile_panels(Rows, int8_sums);
    const QuantizedGroup* groups = inputs.quantized + std::size_t(at.group) * inputs.rows + at.row;
    const Half* first_scales = scales_of(matrix, at.panel, at.group);
    const std::size_t stream_bytes = matrix.stream_bytes;
    const Lookahead ahead = at.ahead;

    for (int first = 0; first < block_panels; first += panels) {
      Tile<Rows, panels, Ints> tile;
      tile.each([&](Ints& sum, int row, int /*panel*/) { sum = start_dots(groups[row].offset); });
      accumulate(tile, groups, 0, group_inputs, [&](int panel, int step) {
        prefetch(ahead.base, (first + panel) * stream_bytes + ahead.start + step * ahead.step);
        return load_weights<Rows>(first_panel + (first + panel) * panel_stride +
                                  step * sizeof(Bytes));
      });

      Vec scales[panels];
      for (int i = 0; i < panels; ++i) {
        scales[i] = load(first_scales + (first + i) * (stream_bytes / sizeof(Half)));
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
  constexpr int group_bytes = group_weights * sizeof(typename Groups::Weight);
  const int tiles = round_up(product.rows, Groups::tile_rows) / Groups::tile_rows;
  const Shares shares(group_bytes, tiles, Groups::steps);
  for (int group = 0; group < matrix.groups; ++group) {
    const auto* weights = group_of<typename Groups::Weight>(matrix, panel, group);
    // After a panel's last group come the next block's scales.
    const std::ptrdiff_t next =
        group_bytes + (group + 1 < matrix.groups ? 0 : std::ptrdiff_t(matrix.groups_offset));
    each_tile<Groups::tile_rows>(product.rows, [&]<int Rows>(int row, int index) {
      const Lookahead ahead = shares.of(index, weights, tiles == 1 ? stream_ahead : next);
      prefetch_outputs(product, row, Rows, panel, group);
      Groups::template add<Rows>(sums + row, matrix, inputs,
                                 {product.first_row + row, panel, group, ahead}, weights,
                                 matrix.stream_bytes);
    });
  }
}

/// Joins each group's planes once, for all the rows.
inline void add_split_groups(BlockSums* sums, const Matrix& matrix, const Inputs& inputs,
                             const Product& product, int panel) {
  const int tiles = round_up(product.rows, int8_tile_rows) / int8_tile_rows;
  const bool one_tile = tiles == 1;
  // The tiles take turns to ask for the two planes. If there is one, `join` asks for the second.
  const Shares shares[] = {{plane_bytes, (tiles + 1) / 2, Int8Groups::steps},
                           {plane_bytes, one_tile ? 1 : tiles / 2, Int8Groups::steps}};
  for (int group = 0; group < matrix.groups; ++group) {
    alignas(64) std::uint8_t joined[block_panels * group_weights];
    for (int i = 0; i < block_panels; ++i) {
      join(matrix, panel + i, group, joined + i * group_weights, one_tile ? stream_ahead : 0);
    }
    const std::uint8_t* planes[] = {high_bits_of(matrix, panel, group),
                                    low_bits_of(matrix, panel, group)};
    each_tile<int8_tile_rows>(product.rows, [&]<int Rows>(int row, int index) {
      const Lookahead ahead = shares[index % 2].of(index / 2, planes[index % 2], stream_ahead);
      prefetch_outputs(product, row, Rows, panel, group);
      Int8Groups::add<Rows>(sums + row, matrix, inputs,
                            {product.first_row + row, panel, group, ahead}, joined, group_weights);
    });
  }
}

inline void add_exact_columns(BlockSums* sums, const Matrix& matrix, const Inputs& inputs,
                              const Product& product, int panel) {
  const Half* weights = exact_of(matrix, panel);
  each_tile<float_tile_rows>(product.rows, [&]<int Rows>(int row, int /*index*/) {
    add_floats<Rows, exact_inputs>(
        sums + row, inputs.exact + (product.first_row + row) * exact_inputs, weights,
        matrix.stream_bytes, {weights, std::ptrdiff_t(matrix.groups_offset), sizeof(Vec)});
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

/// The sums of a block before its groups are added.
inline void start_block(BlockSums* sums, const Matrix& matrix, const Inputs& inputs,
                        const Product& product, int panel) {
  for (int i = 0; i < block_panels; ++i) {
    // Added last, the bias has time to arrive.
    if (product.bias != nullptr) prefetch(product.bias + (panel + i) * lanes);
    // The tiles ask ahead only while they read weights, which skips as many lines as precede those.
    for (std::size_t at = 0; at < matrix.groups_offset; at += sizeof(Vec)) {
      prefetch(panel_of(matrix, panel + i) + at, stream_ahead);
    }
    for (int row = 0; row < product.rows; ++row) sums[row][i] = zero();
  }
  if (matrix.exact_columns != nullptr) add_exact_columns(sums, matrix, inputs, product, panel);
}

inline void multiply_with(AddGroups* add, const Matrix& matrix, const Inputs& inputs,
                          const Product& product) {
  BlockSums sums[max_multiply_rows];
  for (int block = product.first_block; block < product.first_block + product.blocks; ++block) {
    start_block(sums, matrix, inputs, product, block * block_panels);
    add(sums, matrix, inputs, product, block * block_panels);
    finish(sums, product, block);
  }
}

inline void multiply(const Matrix& matrix, const Inputs& inputs, const Product& product) {
  AddGroups* add = matrix.split ? add_split_groups : add_groups<Int8Groups>;
  if (matrix.format == Format::f16) add = add_groups<FloatGroups<Half>>;
  if (matrix.format == Format::f32) add = add_groups<FloatGroups<float>>;
  multiply_with(add, matrix, inputs, product);
}

}  // namespace gpt2::kernels::GPT2_ISA
