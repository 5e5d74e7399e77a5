// What the portable primitives do in software: f16, and a fused multiply-add.
#pragma once

#include <bit>
#include <cstdint>

namespace gpt2::kernels::portable {

inline float from_half(std::uint16_t half) {
  const std::uint32_t sign = (half & 0x8000U) << 16U;
  const std::uint32_t rest = half & 0x7FFFU;
  const std::uint32_t normal = (rest << 13U) + ((rest < 0x7C00U ? 112U : 224U) << 23U);
  const auto subnormal = std::bit_cast<std::uint32_t>(float(std::int32_t(rest)) * 0x1p-24F);
  return std::bit_cast<float>(sign | (rest < 0x400U ? subnormal : normal));
}

inline std::uint16_t to_half(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16U) & 0x8000U;
  const std::uint32_t rest = bits & 0x7FFFFFFFU;
  if (rest > 0x7F800000U) return std::uint16_t(sign | 0x7E00U);
  if (rest >= 0x47800000U) return std::uint16_t(sign | 0x7C00U);
  if (rest < 0x38800000U) {
    // At one half, floats are as far apart as subnormal f16s, so the sum rounds for us.
    const float sum = std::bit_cast<float>(rest) + 0.5F;
    return std::uint16_t(sign | (std::bit_cast<std::uint32_t>(sum) & 0x7FFU));
  }
  const std::uint32_t odd = (rest >> 13U) & 1U;
  return std::uint16_t(sign | ((rest - (112U << 23U) + 0xFFFU + odd) >> 13U));
}

/// Rounding to double and then to float errs only where the double lies halfway between two
/// floats. Among subnormal floats, halfway is at other bits, so all of those are in doubt.
inline std::uint32_t may_round_twice(double sum) {
  const auto bits = std::bit_cast<std::uint64_t>(sum);
  const auto low = std::uint32_t(bits) & 0x1FFFFFFFU;
  const auto exponent = std::uint32_t(bits >> 52U) & 0x7FFU;
  return std::uint32_t(low == 0x10000000U) | std::uint32_t(exponent - 1U < 1023U - 127U);
}

/// Some C libraries' fmaf rounds twice. Rounding the double to odd makes the second one harmless.
inline float exact_fma(float a, float b, float c) {
  const double product = double(a) * b;
  const double sum = product + c;
  const double c_part = sum - product;
  const double error = (product - (sum - c_part)) + (c - c_part);
  auto bits = std::bit_cast<std::uint64_t>(sum);
  if ((error > 0 || error < 0) && bits % 2 == 0) {
    bits = (error > 0) == (sum > 0) ? bits + 1 : bits - 1;
  }
  return float(std::bit_cast<double>(bits));
}

}  // namespace gpt2::kernels::portable
