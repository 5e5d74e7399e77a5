#include "emulator/product.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "emulator/half.hpp"

namespace gpt2::emulator {
namespace {

constexpr int lanes = 8;
constexpr int tile = 8;  // Vectors of `a` that share each load from `b`.
using Floats = float __attribute__((vector_size(lanes * sizeof(float))));

/// The only reader of the operands, so the only one that ASan must watch.
void load(const void* matrix, bool halves, std::size_t offset, int count, Floats* to) {
  auto* floats = reinterpret_cast<float*>(to);
  if (!halves) {
    std::memcpy(floats, static_cast<const float*>(matrix) + offset, count * sizeof(float));
    return;
  }
  const __half* from = static_cast<const __half*>(matrix) + offset;
  int i = 0;
#ifdef __F16C__
  for (; i + lanes <= count; i += lanes) {
    to[i / lanes] = _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from + i)));
  }
#endif
  for (; i < count; ++i) floats[i] = __half2float(from[i]);
}

__attribute__((no_sanitize("address", "undefined"))) void dots(const Floats* a, const Floats* b,
                                                               std::size_t length, float* results) {
  Floats sums[tile] = {};
  for (std::size_t at = 0; at < length; ++at) {
#pragma GCC unroll 8
    for (int i = 0; i < tile; ++i) sums[i] += a[i * length + at] * b[at];
  }
  for (int i = 0; i < tile; ++i) {
    results[i] = 0;
    for (int lane = 0; lane < lanes; ++lane) results[i] += sums[i][lane];
  }
}

}  // namespace

void multiply(const Product& product) {
  const auto& [m, n, k, halves, a, lda, b, ldb, c, ldc, alpha, beta] = product;
  const std::size_t length = (k + lanes - 1) / lanes;
  std::vector<Floats> some_of_a(tile * length);
  std::vector<Floats> all_of_b(n * length);
  for (int j = 0; j < n; ++j) load(b, halves, std::size_t(j) * ldb, k, &all_of_b[j * length]);

  for (int first = 0; first < m; first += tile) {
    const int count = std::min(tile, m - first);
    for (int i = 0; i < count; ++i) {
      load(a, halves, std::size_t(first + i) * lda, k, &some_of_a[i * length]);
    }
    for (int j = 0; j < n; ++j) {
      float sums[tile];
      dots(some_of_a.data(), &all_of_b[j * length], length, sums);
      float* out = c + std::size_t(j) * ldc + first;
      for (int i = 0; i < count; ++i) out[i] = alpha * sums[i] + (beta == 0 ? 0 : beta * out[i]);
    }
  }
}

}  // namespace gpt2::emulator
