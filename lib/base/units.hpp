#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace gpt2 {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

template <class Integer>
constexpr Integer divide_up(Integer count, Integer step) {
  return (count + step - 1) / step;
}

template <class Integer>
constexpr Integer round_up(Integer count, Integer step) {
  return divide_up(count, step) * step;
}

/// "300 MiB" or "3.31 GiB". It rounds up, so that a figure which a message offers as a budget
/// does fit.
std::string format_bytes(std::uint64_t bytes);

}  // namespace gpt2
