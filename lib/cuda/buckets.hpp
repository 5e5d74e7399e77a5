// A graph is fixed in its number of rows, so a batch is filled up to the next of a few sizes.
#pragma once

#include <algorithm>
#include <bit>

#include "kernels/cuda/kernels.hpp"

namespace gpt2::cuda {

/// 1, 2, 4, 8, 16, 24, 32, 48, 64, 96 and so on. Beyond 8, none is larger than `most`.
constexpr int bucket_for(int rows, int most) {
  const auto power = static_cast<int>(std::bit_ceil(static_cast<unsigned>(rows)));
  if (rows <= kernels::cuda::few_rows) return power;
  const int between = power / 4 * 3;
  return std::min(most, rows > 16 && rows <= between ? between : power);
}

}  // namespace gpt2::cuda
