// exp, log and the activations. They are our own because every C library rounds differently.
#pragma once

#include "kernels/cpu/vector.hpp"

namespace gpt2::kernels::GPT2_ISA {

/// Beyond this, exp gives 0 or stops growing. Products of its results then stay clear of
/// subnormal numbers, which are a hundred times slower.
constexpr float exp_limit = 60;

/// Within two units in the last place.
inline Vec exp(Vec power) {
  const Vec x = clamp(power, exp_limit);
  // exp(x) = 2^n exp(r), with r within ±ln(2)/2. ln(2) comes in two parts, to keep r exact.
  const Vec biased = fma(x, splat(1.44269504F), splat(whole_numbers + 127));
  const Vec n = biased - splat(whole_numbers + 127);
  const Vec r = fma(n, splat(-1.42860677e-6F), fma(n, splat(-0.693145752F), x));

  constexpr float taylor[] = {1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 1.F / 2, 1, 1};
  Vec series = splat(1.F / 5040);
  for (const float coefficient : taylor) series = fma(series, r, splat(coefficient));
  return select(power < splat(-exp_limit), zero(), series * bits_to_exponent(biased));
}

/// For finite x from 0.75 up.
inline double log(double x) {
  int halvings = 0;
  for (; x > 1.5; x /= 2) ++halvings;
  // log(x) = 2 atanh(z)
  const double z = (x - 1) / (x + 1);
  double series = 0;
  for (int odd = 21; odd > 0; odd -= 2) series = series * z * z + 1.0 / odd;
  return halvings * 0.6931471805599453 + 2 * z * series;
}

/// GPT-2's own form, x (1 + tanh(u)) / 2, which equals x / (1 + exp(-2u)).
inline Vec gelu_tanh(Vec x) {
  constexpr float slope = -2 * 0.7978845608F;
  const Vec minus_2u = x * fma(x * x, splat(slope * 0.044715F), splat(slope));
  return x / (splat(1) + exp(minus_2u));
}

/// x times the normal distribution function, by Abramowitz and Stegun's formula 26.2.17, which is
/// within 7.5e-8.
inline Vec gelu_erf(Vec x) {
  constexpr float coefficients[] = {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F, 0};
  const Vec t = splat(1) / fma(abs(x), splat(0.2316419F), splat(1));
  Vec series = splat(1.330274429F);
  for (const float coefficient : coefficients) series = fma(series, t, splat(coefficient));
  const Vec tail = series * splat(0.3989422804F) * exp(x * x * splat(-0.5F));
  return x * select(x < zero(), tail, splat(1) - tail);
}

}  // namespace gpt2::kernels::GPT2_ISA
