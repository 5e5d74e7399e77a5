// A matrix in two planes, against the plain one that it was made from.
#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "kernels/layer.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

TEST_CASE(
    "a split matrix gives the plain one's bits, whole or by quarters, and bounds above them") {
  const int inputs = GENERATE(39, 300);
  const int rows = GENERATE(1, 3, 7, 13);
  const int outputs = 150;
  const auto weights = random_floats(inputs * outputs, 1);
  const auto x = random_floats(rows * inputs, 2, 10);
  std::vector<int> picked;  // More than fill a block, with gaps.
  for (int first = 4; first < outputs; first += first % 3 == 0 ? 8 : 4) picked.push_back(first);

  std::vector<float> first_bounds;
  for (const Kernels* kernels : testable_kernels()) {
    CAPTURE(kernels->name, inputs, rows);
    Layer layer(*kernels, Precision::int8, inputs, weights, {30, 3});
    const auto exact = layer.run(x, kernels->multiply);
    const auto embeddings = layer.unpacked();
    layer.split();
    CHECK(layer.run(x, kernels->multiply) == exact);
    CHECK(layer.unpacked() == embeddings);

    const auto bounds = layer.run(x, kernels->bound);
    CHECK(std::ranges::equal(bounds, exact, std::greater_equal{}));
    if (first_bounds.empty()) first_bounds = bounds;
    CHECK(bounds == first_bounds);

    std::vector<float> expected = exact;
    for (int i = 0; i < rows * outputs; ++i) {
      if (std::ranges::count(picked, i % outputs / 4 * 4) == 0) expected[i] = 1;
    }
    CHECK(expected == layer.run(x, [&](const auto&... product) {
      kernels->multiply_quarters(product..., picked.data(), int(picked.size()));
    }));
  }
}

TEST_CASE("a bound hides no input that is not finite") {
  const int inputs = 200;
  auto x = random_floats(inputs, 2);
  const int input = GENERATE(3, 150);  // The first stays in float, and the second is rounded.
  const bool is_nan = GENERATE(false, true);
  x[input] = is_nan ? poison : -std::numeric_limits<float>::infinity();
  for (const Kernels* kernels : testable_kernels()) {
    CAPTURE(kernels->name, input, x[input]);
    Layer layer(*kernels, Precision::int8, inputs, random_floats(inputs * 64, 1), {3});
    layer.split();
    CHECK(std::ranges::none_of(layer.run(x, kernels->bound),
                               [](float bound) { return std::isfinite(bound); }));
  }
}

TEST_CASE("the bound on the low bits holds where it is nearly tight") {
  // One input alone rotates into values of one size. Low bits of 15 where those are positive, and
  // of 0 elsewhere, then point the same way, and Cauchy-Schwarz is an equality.
  std::vector<float> x(2 * group_inputs);
  x[5] = 3;
  x[group_inputs + 77] = -2;
  const int outputs = 64;
  for (const Kernels* kernels : testable_kernels()) {
    CAPTURE(kernels->name);
    Layer layer(*kernels, Precision::int8, int(x.size()), random_floats(x.size() * outputs, 1),
                {0});
    const auto with_low_bits = [&](int where_positive, int elsewhere) {
      layer.run(
          x, [&](const auto& /*matrix*/, const kernels::Inputs& inputs, const auto& /*product*/) {
            for (int input = 0; input < std::ssize(x); ++input) {
              const bool positive =
                  inputs.quantized[input / group_inputs].values[input % group_inputs] > 0;
              for (int output = 0; output < outputs; ++output) {
                std::uint8_t& weight = layer.stored_weight(output, input);
                weight = std::uint8_t(weight / 16 * 16 + (positive ? where_positive : elsewhere));
              }
            }
          });
      return layer.run(x, kernels->multiply);
    };
    const auto lowest = with_low_bits(0, 15);
    const auto highest = with_low_bits(15, 0);
    layer.split();
    const auto bounds = layer.run(x, kernels->bound);
    for (int i = 0; i < outputs; ++i) {
      CHECK(bounds[i] >= highest[i]);
      CHECK(bounds[i] - highest[i] < 0.001 * (highest[i] - lowest[i]));
    }
  }
}

}  // namespace
}  // namespace gpt2::test
