// Holds WebAssembly's primitives against the portable ones, on cases that a model seldom meets.
#include <wasm_simd128.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <random>

#include "kernels/cpu/simd/portable.hpp"

#ifdef GPT2_SIGNED_WEIGHTS
// The dot product as Arm computes it, so that any machine can try the primitives for Arm.
inline v128_t signed_dot(v128_t a, v128_t b, v128_t sums) {
  for (int i = 0; i < 16; ++i) sums[i / 4] += __i8x16(a)[i] * __i8x16(b)[i];
  return sums;
}
#define wasm_i32x4_relaxed_dot_i8x16_i7x16_add signed_dot
#include "kernels/cpu/simd/wasm_relaxed.hpp"
#else
#include "kernels/cpu/simd/wasm.hpp"
#endif

namespace {

using gpt2::kernels::lanes;
namespace portable = gpt2::kernels::portable;
namespace wasm = gpt2::kernels::wasm;

template <class Lane>
using Lanes = std::array<Lane, lanes>;

std::mt19937 generator(1);
int differences = 0;

void compare(const char* name, wasm::Vec ours, const portable::Vec& expected) {
  Lanes<float> actual;
  store(actual.data(), ours);
  for (int i = 0; i < lanes; ++i) {
    const float right = expected.lane[i];
    if (std::isnan(right) ? std::isnan(actual[i])
                          : std::bit_cast<int>(right) == std::bit_cast<int>(actual[i]))
      continue;
    if (++differences < 10) std::printf("%s gives %a, not %a\n", name, actual[i], right);
  }
}

/// Calls `function` with the same arguments under both sets of primitives.
template <class Function, class... Arguments>
void check(const char* name, Function function, const Arguments&... arguments) {
  compare(name, function(wasm::load(arguments.data())...),
          function(portable::load(arguments.data())...));
}

/// With few bits set, so that results often lie halfway between two floats. Some are special.
Lanes<float> hard_floats(int least_exponent, int exponents) {
  constexpr std::array special = {0.F, -0.F, INFINITY, -INFINITY, NAN, 0x1p-149F, 0x1p-126F};
  Lanes<float> values;
  for (float& value : values) {
    const float fraction = 1 + std::ldexp(float(generator() % 4), -int(generator() % 24));
    value = std::ldexp(generator() % 2 == 0 ? fraction : -fraction,
                       least_exponent + int(generator() % exponents));
    if (generator() % 64 == 0) value = special[generator() % special.size()];
  }
  return values;
}

[[maybe_unused]] void check_multiply_add() {
  const auto fused = [](auto a, auto b, auto c) { return fma(a, b, c); };
  for (int round = 0; round < 20'000; ++round) {
    check("fma", fused, hard_floats(-2, 4), hard_floats(-2, 4), hard_floats(-80, 110));
    check("a subnormal fma", fused, hard_floats(-78, 8), hard_floats(-78, 8),
          hard_floats(-149, 25));
  }
  // A product just under half of the subnormals' step, which a double rounds up to that half.
  Lanes<float> a, b, c;
  a.fill((1 + 0x1p-23F) * 0x1p-75F);
  b.fill((1 - 0x1p-23F) * 0x1p-75F);
  c.fill(0x1p-127F + 0x1p-149F);
  check("a subnormal tie", fused, a, b, c);
}

void check_order() {
  for (int round = 0; round < 20'000; ++round) {
    check(
        "max", [](auto a, auto b) { return max(a, b); }, hard_floats(0, 2), hard_floats(0, 2));
    check(
        "min", [](auto a, auto b) { return min(a, b); }, hard_floats(0, 2), hard_floats(0, 2));
  }
}

void check_halves() {
  const auto round_trip = [](auto floats) {
    Lanes<std::uint16_t> halves;
    store(halves.data(), floats);
    return std::bit_cast<decltype(floats)>(portable::load(halves.data()));
  };
  for (int first = 0; first < 0x10000; first += lanes) {
    Lanes<std::uint16_t> halves;
    for (int i = 0; i < lanes; ++i) halves[i] = first + i;
    check(
        "from f16", [](auto floats) { return floats; }, halves);
    check("to f16", round_trip, halves);
    for (int round = 0; round < 10; ++round) check("to f16", round_trip, hard_floats(-27, 45));
  }
}

void check_dots() {
  const auto extreme = [] {
    return generator() % 2 == 0 ? int(generator() % 255) - 127 : generator() % 2 == 0 ? 127 : -127;
  };
  for (int round = 0; round < 20'000; ++round) {
    std::array<std::uint8_t, 4 * lanes> weights;
    for (std::uint8_t& weight : weights) weight = 128 + extreme();
    std::array<std::int8_t, 4> inputs;
    for (std::int8_t& input : inputs) input = extreme();
    if (std::abs(inputs[0] + inputs[1]) > 128 || std::abs(inputs[2] + inputs[3]) > 128) continue;
    const int offset = -128 * (inputs[0] + inputs[1] + inputs[2] + inputs[3]);
    const auto four = std::bit_cast<std::int32_t>(inputs);
    compare(
        "dot4", to_floats(dot4(wasm::start_dots(offset), wasm::load_bytes(weights.data()), four)),
        to_floats(dot4(portable::start_dots(offset), portable::load_bytes(weights.data()), four)));
  }
}

}  // namespace

int main() {
#ifndef GPT2_SIGNED_WEIGHTS
  check_multiply_add();
#endif
  check_order();
  check_halves();
  check_dots();
  std::printf("%d differ\n", differences);
}
