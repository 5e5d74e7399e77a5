// The plain way to compute a batch on a card, and the faster ways that may replace parts of it.
//
// The plain path multiplies in f32 through cuBLAS, attends with one block for each head, sends all
// of a row's logits to the host, and waits for each batch before it starts the next.
#pragma once

#include <algorithm>
#include <bit>
#include <string_view>
#include <vector>

#include "gpt2/options.hpp"
#include "kernels/cuda/kernels.hpp"

namespace gpt2::cuda {

namespace device = kernels::cuda;

/// The self-test switches off each one that fails.
struct FastPaths {
  bool few_rows = false;
  bool tiles = false;
  bool half_products = false;
  bool split_attention = false;
  bool cudnn = false;
  bool candidates = false;  ///< The card applies the controls, and finds the highest logits.
  bool lookahead = false;   ///< It also draws the token, and goes on to the next batch.

  /// Whether routes are chosen by timing them. If not, the first that can serve is taken.
  bool timed = false;
  int part_positions = 128;  ///< Of split attention. The self-test's short text needs fewer.

  static FastPaths all(bool cudnn) { return {true, true, true, true, cudnn, true, true, true}; }
  /// Those that apply to weights of this precision.
  FastPaths at(Precision precision) const {
    FastPaths paths = *this;
    paths.half_products = half_products && precision != Precision::f32;
    return paths;
  }
};

/// How a linear stage is computed.
enum class Route { few_rows, tiles, cublas_f16, cublas_f32 };

constexpr std::string_view name_of(Route route) {
  constexpr std::string_view names[] = {"few rows", "tiles", "cuBLAS f16", "cuBLAS f32"};
  return names[static_cast<int>(route)];
}

/// The routes that are worth trying for so many rows, the likeliest to be fast first.
inline std::vector<Route> routes_for(int rows, const FastPaths& paths) {
  std::vector<Route> routes;
  if (paths.few_rows && rows <= device::few_rows) routes.push_back(Route::few_rows);
  if (!routes.empty() && rows <= 2) return routes;
  if (paths.tiles && rows <= device::tile_rows) routes.push_back(Route::tiles);
  if (!routes.empty() && rows <= device::few_rows) return routes;
  if (paths.half_products) routes.push_back(Route::cublas_f16);
  routes.push_back(Route::cublas_f32);
  return routes;
}

/// A graph has a fixed number of rows, so a batch is padded to the next of a few sizes: 1, 2, 4, 8,
/// 16, 24, 32, 48, 64, 96 and so on. Beyond 8, none is larger than `most`.
constexpr int bucket_for(int rows, int most) {
  const auto power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows)));
  if (rows <= device::few_rows) return power;
  const int between = power / 4 * 3;
  return std::min(most, rows > 16 && rows <= between ? between : power);
}

}  // namespace gpt2::cuda
