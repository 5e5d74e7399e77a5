// Random numbers without a state: each is a hash of its keys, so nothing depends on what else
// runs, and saved tokens and a seed resume a text.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace gpt2::engine {

/// 53 bits, which a double or a JSON number holds exactly. The mixing step is SplitMix64's.
constexpr std::uint64_t random_bits(std::initializer_list<std::uint64_t> keys) {
  std::uint64_t state = 0;
  for (const std::uint64_t key : keys) {
    state = (state ^ key) + 0x9E3779B97F4A7C15U;
    state = (state ^ (state >> 30U)) * 0xBF58476D1CE4E5B9U;
    state = (state ^ (state >> 27U)) * 0x94D049BB133111EBU;
    state ^= state >> 31U;
  }
  return state >> 11U;
}

/// From 0 up to, but not including, 1.
constexpr double random_fraction(std::initializer_list<std::uint64_t> keys) {
  return static_cast<double>(random_bits(keys)) * 0x1p-53;
}

}  // namespace gpt2::engine
