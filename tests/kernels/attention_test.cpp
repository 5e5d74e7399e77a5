
#include "base/units.hpp"
#include "cpu/backend.hpp"
#include "kernels/numbers.hpp"
#include "reference/operations.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using kernels::page_positions;

constexpr int positions = 83;
constexpr float scale = 0.3F;

/// One head, `chunk` rows at a time, on pages in no order that start out full of NaN.
std::vector<float> attend(const kernels::Kernels& kernels, const std::vector<float>& qkv,
                          int head_size, bool half, int chunk) {
  const std::vector<std::int32_t> pages = {4, 0, 5, 2, 1, 3};
  const std::size_t column_bytes = pages.size() * page_positions * (half ? 2 : 4);
  std::vector<std::byte> keys(column_bytes * head_size, std::byte{0xFF});
  std::vector<std::byte> values(column_bytes * round_up(head_size, kernels::lanes),
                                std::byte{0xFF});
  const kernels::HeadCache cache{half, head_size, keys.data(), values.data()};
  const int stride = 3 * head_size + kernels::lanes;
  const std::vector<float> rows = spread(qkv, 3 * head_size, stride);
  std::vector<float> scores(kernels::score_rows * round_up(positions, kernels::block_outputs),
                            poison);
  std::vector<float> result(std::size_t{positions} * head_size);

  for (int first = 0; first < positions; first += chunk) {
    const int count = std::min(chunk, positions - first);
    for (int i = first; i < first + count; ++i) {
      const float* key = &rows[i * stride + head_size];
      kernels.store_kv(cache, pages[i / page_positions], i % page_positions, key, key + head_size);
    }
    kernels.attend(cache,
                   {&rows[first * stride], std::size_t(stride), count, first, pages.data(), scale,
                    scores.data(), &result[first * head_size], std::size_t(head_size)});
  }
  return result;
}

TEST_CASE("attention agrees with the reference, in the same bits however its rows are grouped") {
  const int head_size = GENERATE(2, 13, 64, 80);
  const bool half = GENERATE(false, true);
  const auto qkv = random_floats(positions * 3 * head_size, 1, 2);
  const auto expected = reference::causal_attention(reference::widen(qkv), head_size, 1, scale);

  const auto first = attend(kernels::portable::table, qkv, head_size, half, 1);
  CHECK(relative_error(first, expected) < (half ? 2e-3 : 2e-6));
  for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
    for (const int chunk : {1, 2, 9, 17, positions}) {
      CAPTURE(kernels->name, head_size, half, chunk);
      CHECK(attend(*kernels, qkv, head_size, half, chunk) == first);
    }
  }
}

TEST_CASE("a value beyond f16 does not reach the rows before it") {
  auto qkv = random_floats(positions * 3 * 16, 1);
  const auto before = attend(kernels::portable::table, qkv, 16, true, 1);
  qkv.back() = 1e9F;
  for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
    const auto after = attend(*kernels, qkv, 16, true, positions);
    CHECK(std::equal(before.begin(), before.end() - 16, after.begin()));
  }
}

}  // namespace
}  // namespace gpt2::test
