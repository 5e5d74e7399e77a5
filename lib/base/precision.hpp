#pragma once

#include <string_view>

#include "gpt2/options.hpp"

namespace gpt2 {

constexpr std::string_view name_of(Precision precision) {
  if (precision == Precision::int8) return "int8";
  return precision == Precision::f16 ? "f16" : "f32";
}

}  // namespace gpt2
