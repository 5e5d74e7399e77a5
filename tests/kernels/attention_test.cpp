#include <algorithm>
#include <iterator>
#include <type_traits>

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

using Pages = std::vector<std::int32_t>;

/// The cache of one head, whose pages start out full of NaN.
class OneHead {
 public:
  OneHead(const kernels::Kernels& kernels, int head_size, bool half)
      : kernels_(kernels),
        head_size_(head_size),
        stride_(3 * head_size + kernels::lanes),
        keys_(cached_bytes * head_size, std::byte{0xFF}),
        values_(cached_bytes * round_up(head_size, kernels::lanes), std::byte{0xFF}),
        cache_{half, head_size, keys_.data(), values_.data()} {}

  /// The rows of `qkv` are a text's positions.
  void store(const std::vector<float>& qkv, const Pages& pages, int first, int end) {
    const std::vector<float> rows = spread(qkv, 3 * head_size_, stride_);
    while (first < end) {
      const int count = std::min(end - first, page_positions - first % page_positions);
      const float* keys = &rows[first * stride_ + head_size_];
      kernels_.store_kv(cache_, pages[first / page_positions], first % page_positions, count, keys,
                        keys + head_size_, stride_);
      first += count;
    }
  }

  /// `qkv` has a row for each context.
  std::vector<float> attend(const std::vector<float>& qkv,
                            const std::vector<kernels::Context>& contexts) {
    std::vector<float> scores(kernels::score_rows * round_up(positions, page_positions), poison);
    std::vector<float> result(contexts.size() * head_size_);
    kernels_.attend(cache_, {spread(qkv, 3 * head_size_, stride_).data(), std::size_t(stride_),
                             int(contexts.size()), contexts.data(), scale, scores.data(),
                             result.data(), std::size_t(head_size_)});
    return result;
  }

 private:
  static constexpr std::size_t cached_bytes = sizeof(float) * 16 * page_positions;

  const kernels::Kernels& kernels_;
  int head_size_;
  int stride_;
  std::vector<std::byte> keys_;
  std::vector<std::byte> values_;
  kernels::HeadCache cache_;
};

std::vector<float> rows_of(const std::vector<float>& text, int first, int end) {
  const int width = int(text.size()) / positions;
  return {text.begin() + first * width, text.begin() + end * width};
}

/// One text, `chunk` rows at a time, on pages in no order.
std::vector<float> attend(const kernels::Kernels& kernels, const std::vector<float>& qkv,
                          int head_size, bool half, int chunk) {
  const Pages pages = {4, 0, 5, 2, 1, 3};
  OneHead head(kernels, head_size, half);
  std::vector<float> result;
  for (int first = 0; first < positions; first += chunk) {
    const int end = std::min(first + chunk, positions);
    head.store(qkv, pages, first, end);
    std::vector<kernels::Context> contexts;
    for (int position = first; position < end; ++position)
      contexts.push_back({position, pages.data()});
    std::ranges::copy(head.attend(rows_of(qkv, first, end), contexts), std::back_inserter(result));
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

TEST_CASE("texts that share pages attend together in the bits that each has alone") {
  const int head_size = GENERATE(13, 64);
  struct Text {
    Pages pages;
    int shared;  ///< Positions, with the first text.
    int first;   ///< Its rows that attend.
    int end;
  };
  const std::vector<Text> texts = {{{4, 0, 5, 2, 1, 3}, positions, 80, 83},
                                   {{4, 0, 5, 6, 7}, 48, 64, 65},
                                   {{4, 0, 8}, 32, 32, 35},
                                   {{4, 0, 5, 9}, 48, 63, 64},
                                   {{10}, 0, 3, 4}};
  const auto start = random_floats(positions * 3 * head_size, 1, 2);
  for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
    OneHead head(*kernels, head_size, true);
    std::vector<float> queries;
    std::vector<kernels::Context> contexts;
    std::vector<float> expected;
    for (const Text& text : texts) {
      auto qkv = random_floats(start.size(), text.first, 2);
      std::copy_n(start.begin(), text.shared * 3 * head_size, qkv.begin());
      head.store(qkv, text.pages, 0, text.end);
      std::ranges::copy(rows_of(qkv, text.first, text.end), std::back_inserter(queries));
      for (int i = text.first; i < text.end; ++i) contexts.push_back({i, text.pages.data()});
      std::ranges::copy(
          rows_of(attend(*kernels, qkv, head_size, true, positions), text.first, text.end),
          std::back_inserter(expected));
      CAPTURE(kernels->name, head_size, contexts.size());
      CHECK(head.attend(queries, contexts) == expected);
    }

    // A batch is sorted by what its rows want, which can put a text's earlier row after another's.
    const auto reordered = [&](const auto& rows) {
      const std::size_t width = rows.size() / contexts.size();
      std::decay_t<decltype(rows)> picked;
      for (const std::size_t row : {2U, 3U, 0U})
        std::copy_n(&rows[row * width], width, std::back_inserter(picked));
      return picked;
    };
    CHECK(head.attend(reordered(queries), reordered(contexts)) == reordered(expected));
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
