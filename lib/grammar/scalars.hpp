// The rules for JSON's numbers and strings.
#pragma once

#include <limits>
#include <optional>
#include <string_view>

#include "grammar/rules.hpp"

namespace gpt2::grammar {

struct Bounds {
  double minimum = -std::numeric_limits<double>::infinity();
  double exclusive_minimum = minimum;
  double maximum = std::numeric_limits<double>::infinity();
  double exclusive_maximum = maximum;

  bool is_too_low(double value) const { return value < minimum || value <= exclusive_minimum; }
  bool is_too_high(double value) const { return value > maximum || value >= exclusive_maximum; }
};

/// Of characters, items or properties.
struct Counts {
  int min = 0;
  int max = unbounded;
};

// A number with bounds has at most 15 digits, so that reading it into a double never rounds it
// onto one of them.
NodeId json_integer(Rules& rules, const Bounds& bounds);
NodeId json_number(Rules& rules, const Bounds& bounds);
/// Lists the multiples of `step`, and gives nothing if there are more than `limit`.
std::optional<NodeId> json_multiple(Rules& rules, const Bounds& bounds, long long step, int limit);

NodeId json_string(Rules& rules, Counts length);
/// A string that holds a text of `pattern`. Gives nothing if the length cannot be enforced on it.
std::optional<NodeId> json_string(Rules& rules, Counts length, NodeId pattern);

/// The pattern for a value of the keyword `format`, or an empty one if the format is not known.
std::string_view format_pattern(std::string_view format);

}  // namespace gpt2::grammar
