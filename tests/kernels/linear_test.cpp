#include "kernels/layer.hpp"
#include "reference/operations.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using reference::widen;

double tolerance(Precision precision) {
  return precision == Precision::int8 ? 2.5e-2 : precision == Precision::f16 ? 1e-3 : 2e-6;
}

TEST_CASE("a linear layer agrees with the reference, in the same bits on every instruction set") {
  const auto precision = GENERATE(Precision::int8, Precision::f16, Precision::f32);
  const int inputs = GENERATE(3, 39, 128, 300);
  const int rows = GENERATE(1, 2, 3, 5, 13);
  const int outputs = 70;
  const auto weights = random_floats(inputs * outputs, 1);
  const auto bias = random_floats(outputs, 2);
  const auto gain = random_floats(inputs, 3, 2);
  const auto shift = random_floats(inputs, 4);
  const auto x = random_floats(rows * inputs, 5, 10);
  const auto expected =
      reference::add(reference::linear(reference::layer_norm(widen(x), widen(gain), widen(shift)),
                                       widen(weights), widen(bias)),
                     reference::Values(rows * outputs, 1));

  std::vector<float> first;
  for (const Kernels* kernels : testable_kernels()) {
    CAPTURE(kernels->name, precision, inputs, rows);
    Layer layer(*kernels, precision, inputs, weights);
    layer.set_norm(gain, shift);
    const auto actual = layer.apply(x, bias, Then::add);
    CHECK(relative_error(actual, expected) < tolerance(precision));
    if (first.empty()) first = actual;
    CHECK(actual == first);

    const auto alone = layer.apply({x.end() - inputs, x.end()}, bias, Then::add);
    CHECK(std::equal(alone.begin(), alone.end(), actual.end() - outputs));
  }
}

TEST_CASE("the AVX-VNNI kernels are among those that are tested") {
  const auto is_vnni = [](const Kernels* each) { return std::string(each->name) == "avx_vnni"; };
  const std::vector<const Kernels*> all = testable_kernels();
#ifndef GPT2_WITH_SIMDE
  if (!processor().avx_vnni) skip("AVX-VNNI: the processor lacks it, and the build lacks SIMDe");
#endif
  if (!processor().avx2) skip("AVX-VNNI: SIMDe stands in for it only beside AVX2");
  CHECK(std::any_of(all.begin(), all.end(), is_vnni));
}

TEST_CASE("an embedding comes back out of its packed matrix") {
  const auto precision = GENERATE(Precision::int8, Precision::f16, Precision::f32);
  const auto weights = random_floats(150 * 21, 1);
  const std::vector<int> exact =
      precision == Precision::int8 ? std::vector{140, 3} : std::vector<int>{};
  for (const Kernels* kernels : testable_kernels()) {
    CHECK(relative_error(Layer(*kernels, precision, 150, weights, exact).unpacked(),
                         reference::transpose(widen(weights), 21)) < tolerance(precision));
  }
}

TEST_CASE("an outlier in an exact column does not spoil an int8 product") {
  auto weights = random_floats(200 * 64, 1);
  auto x = random_floats(200, 2);
  x[150] = 1024;
  std::fill_n(&weights[150 * 64], 64, 0x1p-10F);
  const std::vector<float> bias(64);
  const auto expected = reference::linear(widen(x), widen(weights), widen(bias));
  for (const Kernels* kernels : testable_kernels()) {
    CHECK(relative_error(Layer(*kernels, Precision::int8, 200, weights).apply(x, bias), expected) >
          0.1);
    CHECK(relative_error(Layer(*kernels, Precision::int8, 200, weights, {150}).apply(x, bias),
                         expected) < 0.02);
  }
}

TEST_CASE("the largest int8 weights and inputs do not saturate") {
  // A group with one value rotates into one with all its values at the same extreme.
  const float sign = GENERATE(1.F, -1.F);
  const int place = GENERATE(0, 1);
  std::vector<float> weights(group_inputs);
  weights[place] = 1;
  const int rows = GENERATE(1, 4);
  std::vector<float> x(rows * group_inputs);
  for (int row = 0; row < rows; ++row) x[row * group_inputs + place] = sign;
  for (const Kernels* kernels : testable_kernels()) {
    const auto products = Layer(*kernels, Precision::int8, group_inputs, weights).apply(x, {0});
    for (const float product : products) CHECK(product == Catch::Approx(sign).epsilon(0.01));
  }
}

TEST_CASE("activations are as exact as f32 allows, far into their tails") {
  struct Activation {
    Then then;
    double (*exact)(double);
  };
  std::vector<float> x = random_floats(4000, 1, 8);
  x.insert(x.end(), {0, -1e-20F, 30, -30, 3000, -3000, 1e15F, -1e15F});
  for (const auto [then, exact] : {Activation{Then::gelu_tanh, reference::gelu_tanh},
                                   Activation{Then::gelu_erf, reference::gelu_exact},
                                   Activation{Then::relu, reference::relu}}) {
    std::vector<float> first;
    for (const Kernels* kernels : testable_kernels()) {
      const auto actual =
          Layer(*kernels, Precision::f32, 1, x).apply({1}, std::vector<float>(x.size()), then);
      std::size_t wrong = 0;
      for (std::size_t i = 0; i < x.size(); ++i) {
        wrong += std::size_t(!(std::abs(actual[i] - exact(x[i])) <= 4e-7 * std::abs(x[i])));
      }
      CHECK(wrong == 0);
      if (first.empty()) first = actual;
      CHECK(actual == first);
    }
  }
}

}  // namespace
}  // namespace gpt2::test
