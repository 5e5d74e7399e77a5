// The register tiles, which linear layers and attention share.
#pragma once

#include "kernels/cpu/vector.hpp"

namespace gpt2::kernels::GPT2_ISA {

/// The widest tile whose sums stay in registers.
constexpr int tile_panels(int rows, int sums = float_sums) {
  if (rows * block_panels <= sums) return block_panels;
  return rows * 2 <= sums ? 2 : 1;
}

/// Sums for `Rows` rows and `Panels` vectors of outputs. Its loops unroll into registers.
template <int Rows, int Panels, class Sum = Vec>
struct Tile {
  Sum sums[Rows][Panels];

  template <class Function>
  GPT2_ALWAYS_INLINE void each(Function function) {
#pragma GCC unroll 8
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 8
      for (int panel = 0; panel < Panels; ++panel) function(sums[row][panel], row, panel);
    }
  }
};

/// Calls `function.operator()<count>()`, so that a loop over rows can unroll into registers.
template <int Most, class Function>
void with_constant(int count, Function function) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, function);
  }
  function.template operator()<Most>();
}

/// Covers `rows` with tiles, calling `function<height>(first row, index)`.
template <int TileRows, class Function>
void each_tile(int rows, Function function) {
  for (int row = 0, index = 0; row < rows; row += TileRows, ++index) {
    with_constant<TileRows>(rows - row,
                            [&]<int Rows>() { function.template operator()<Rows>(row, index); });
  }
}

inline void prefetch(const void* from, std::ptrdiff_t bytes) {
  // The address may lie past the array, where pointer arithmetic is undefined.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(from) + bytes));
#ifdef __GNUC__
  asm volatile("");  // g++ deletes a loop or a function that does nothing but prefetch.
#endif
}

inline Bytes load_bytes(const void* from, Streamed /*unused*/) {
  return load_bytes(static_cast<const std::uint8_t*>(from));
}

/// A vector of int8 weights, for a tile of so many rows.
template <int Rows>
GPT2_ALWAYS_INLINE Bytes load_weights(const std::uint8_t* from) {
  return Rows <= 2 ? load_bytes(from, Streamed{}) : load_bytes(from);
}

/// sums[row][panel] += inputs[row][i] * weights(panel, i), for each i in order.
template <int Rows, int Panels, class Weights>
GPT2_ALWAYS_INLINE void accumulate(Tile<Rows, Panels>& tile, int depth, const float* inputs,
                                   std::size_t input_stride, Weights weights) {
  for (int i = 0; i < depth; ++i) {
    Vec loaded[Panels];
#pragma GCC unroll 8
    for (int panel = 0; panel < Panels; ++panel) loaded[panel] = weights(panel, i);
    tile.each([&](Vec& sum, int row, int panel) {
      sum = fma(splat(inputs[row * input_stride + i]), loaded[panel], sum);
    });
  }
}

/// The same at int8, for `count` inputs from `first` of each row's group. A step takes four
/// inputs, and `weights(panel, step)` gives their weights.
template <int Rows, int Panels, class Weights>
GPT2_ALWAYS_INLINE void accumulate(Tile<Rows, Panels, Ints>& tile, const QuantizedGroup* groups,
                                   int first, int count, Weights weights) {
#pragma GCC unroll 1
  for (int step = 0; step < count / 4; ++step) {
    Bytes loaded[Panels];
#pragma GCC unroll 8
    for (int panel = 0; panel < Panels; ++panel) loaded[panel] = weights(panel, step);
    tile.each([&](Ints& sum, int row, int panel) {
      std::int32_t four = 0;
      std::memcpy(&four, groups[row].values + first + 4 * step, sizeof four);
      sum = dot4(sum, loaded[panel], four);
    });
  }
}

}  // namespace gpt2::kernels::GPT2_ISA
