#include "kernels/cpu/simd/portable.hpp"

#include "kernels/numbers.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

namespace portable = kernels::portable;

float fused(float a, float b, float c) {
  return first_lane(fma(portable::splat(a), portable::splat(b), portable::splat(c)));
}

TEST_CASE("the portable multiply-add rounds once where a double would round twice") {
  // (1 + 2^-12)^2 lies exactly halfway between two floats, and a double loses what tips it.
  const float a = 1 + 0x1p-12F;
  CHECK(fused(a, a, 0x1p-80F) == 1 + 0x1p-11F + 0x1p-23F);
  CHECK(fused(a, a, -0x1p-80F) == 1 + 0x1p-11F);
  CHECK(fused(-a, a, -0x1p-80F) == -(1 + 0x1p-11F + 0x1p-23F));
  CHECK(fused(a, a, 0) == 1 + 0x1p-11F);
  // The same among subnormals: the product is just under half of their step.
  CHECK(fused((1 + 0x1p-23F) * 0x1p-75F, (1 - 0x1p-23F) * 0x1p-75F, 0x1p-127F + 0x1p-149F) ==
        0x1p-127F + 0x1p-149F);
}

TEST_CASE("the portable f16 is IEEE's, and rounds ties to even") {
  int wrong = 0;
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const auto value_of = [](int half) {
      return float(half < 0x400 ? std::ldexp(half, -24)
                                : std::ldexp(0x400 + half % 0x400, half / 0x400 - 25));
    };
    const float value = value_of(bits);
    const float halfway = (value + value_of(bits + 1)) / 2;
    wrong +=
        int(portable::from_half(bits) != value || portable::from_half(bits | 0x8000) != -value);
    wrong += int(portable::to_half(-value) != (bits | 0x8000));
    wrong += int(portable::to_half(std::nextafter(halfway, 0.F)) != bits);
    wrong += int(portable::to_half(halfway) != bits + bits % 2);
    wrong += int(portable::to_half(std::nextafter(halfway, INFINITY)) != bits + 1);
  }
  CHECK(wrong == 0);
  CHECK(std::isnan(portable::from_half(portable::to_half(poison))));
}

}  // namespace
}  // namespace gpt2::test
