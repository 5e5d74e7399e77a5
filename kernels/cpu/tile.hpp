// The float register tile, which linear layers and attention share.
#pragma once

#include "kernels/cpu/vector.hpp"

#ifdef _MSC_VER
#define GPT2_ALWAYS_INLINE __forceinline
#define GPT2_NEVER_INLINE __declspec(noinline) inline
#else
#define GPT2_ALWAYS_INLINE [[gnu::always_inline]] inline
#define GPT2_NEVER_INLINE [[gnu::noinline]] inline
#endif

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

/// Covers `rows` with tiles, calling `function<height>(first row, index, count of tiles)`.
template <int TileRows, class Function>
void each_tile(int rows, Function function) {
  const int tiles = (rows + TileRows - 1) / TileRows;
  for (int index = 0; index < tiles; ++index) {
    const int row = index * TileRows;
    with_constant<TileRows>(
        rows - row, [&]<int Rows>() { function.template operator()<Rows>(row, index, tiles); });
  }
}

/// Memory to ask for while a tile works: `step` bytes further for each input, on each panel.
struct Lookahead {
  std::ptrdiff_t start;
  std::ptrdiff_t step;
};

inline void prefetch(const void* from, std::ptrdiff_t bytes) {
  // The address may lie past the array, where pointer arithmetic is undefined.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(from) + bytes));
}

/// sums[row][panel] += inputs[row][i] * weights[panel][i], for each i in order.
template <int Rows, int Panels, class Weight>
GPT2_ALWAYS_INLINE void accumulate(Tile<Rows, Panels>& tile, int depth, const float* inputs,
                                   std::size_t input_stride, const Weight* const (&weights)[Panels],
                                   std::size_t weight_stride, Lookahead ahead) {
  for (int i = 0; i < depth; ++i, ahead.start += ahead.step) {
    Vec loaded[Panels];
#pragma GCC unroll 8
    for (int panel = 0; panel < Panels; ++panel) {
      loaded[panel] = load(weights[panel] + i * weight_stride);
      prefetch(weights[panel], ahead.start);
    }
    tile.each([&](Vec& sum, int row, int panel) {
      sum = fma(splat(inputs[row * input_stride + i]), loaded[panel], sum);
    });
  }
}

}  // namespace gpt2::kernels::GPT2_ISA
