// A range of numbers becomes a choice between runs of digits.
#include <algorithm>
#include <cstdlib>
#include <string>
#include <utility>

#include "grammar/notations.hpp"
#include "grammar/scalars.hpp"

namespace gpt2::grammar {
namespace {

constexpr int max_digits = 15;
constexpr long long largest = 999'999'999'999'999;

long long power_of_ten(int exponent) { return exponent == 0 ? 1 : 10 * power_of_ten(exponent - 1); }

int digits_in(long long value) { return value == 0 ? 0 : 1 + digits_in(value / 10); }

/// The least and the greatest n for which n / 10^decimals is inside the bounds. The division rounds
/// exactly as reading that number would.
std::pair<long long, long long> scaled(const Bounds& bounds, int decimals) {
  const auto first_where = [&](auto holds) {
    long long low = -largest;
    for (long long high = largest + 1; low < high;) {
      const long long middle = low + (high - low) / 2;
      if (holds(static_cast<double>(middle) / static_cast<double>(power_of_ten(decimals)))) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  };
  return {first_where([&](double value) { return !bounds.is_too_low(value); }),
          first_where([&](double value) { return bounds.is_too_high(value); }) - 1};
}

/// Spells numbers that are given in units of 10^-decimals. A text may leave out its last decimals.
class Speller {
 public:
  Speller(Rules& rules, int decimals) : rules_(rules), decimals_(decimals) {}

  NodeId range(long long low, long long high) {
    if (low > high) return rules_.nothing();
    NodeIds signs;
    if (high >= 0) signs.push_back(magnitudes(std::max(low, 0LL), high));
    if (low < 0)
      signs.push_back(rules_.sequence({rules_.text("-"), magnitudes(std::max(-high, 1LL), -low)}));
    return rules_.choice(signs);
  }

 private:
  NodeId magnitudes(long long low, long long high) {
    const std::string from = padded(low);
    const std::string to = padded(high);
    if (from.size() == to.size()) return between(from, to);
    // The shortest numbers, those of the lengths in between, and the longest.
    const int shortest = static_cast<int>(from.size()) - decimals_;
    const int longest = static_cast<int>(to.size()) - decimals_;
    const bool takes_all_longest = is_all(to, '9');
    NodeIds lengths = {
        between(from, std::string(from.size(), '9')),
        rules_.sequence({digit('1', '9'),
                         any_digits(shortest, longest - (takes_all_longest ? 1 : 2)), fraction()})};
    if (!takes_all_longest) lengths.push_back(between("1" + std::string(to.size() - 1, '0'), to));
    return rules_.choice(lengths);
  }

  /// The last digits of a number, from `low` to `high`, which have one length.
  NodeId between(const std::string& low, const std::string& high) {
    const int left = static_cast<int>(low.size());
    if (is_all(low, '0') && is_all(high, '9')) {
      if (left < decimals_) return any_digits(0, left);
      return rules_.sequence({any_digits(left - decimals_, left - decimals_), fraction()});
    }
    const std::string zeros(left - 1, '0');
    const std::string nines(left - 1, '9');
    NodeIds ways;
    const auto add = [&](char first, char last, const std::string& from, const std::string& to) {
      if (first <= last) ways.push_back(rules_.sequence({digit(first, last), between(from, to)}));
    };
    char first = low[0];
    char last = high[0];
    if (first == last) {
      add(first, last, low.substr(1), high.substr(1));
    } else {
      if (low.substr(1) != zeros) add(low[0], first++, low.substr(1), nines);
      if (high.substr(1) != nines) add(high[0], last--, zeros, high.substr(1));
      add(first, last, zeros, nines);
    }
    NodeId rest = rules_.choice(ways);
    if (left == decimals_) rest = rules_.sequence({rules_.text("."), rest});
    return left <= decimals_ && is_all(low, '0') ? rules_.optional(rest) : rest;
  }

  NodeId digit(char first, char last) {
    return rules_.characters({{static_cast<char32_t>(first), static_cast<char32_t>(last)}});
  }
  NodeId any_digits(int min, int max) { return rules_.repeat(digit('0', '9'), min, max); }
  NodeId fraction() {
    if (decimals_ == 0) return rules_.text("");
    return rules_.optional(rules_.sequence({rules_.text("."), any_digits(1, decimals_)}));
  }

  std::string padded(long long value) const {
    const std::string digits = std::to_string(value);
    return std::string(std::max(decimals_ + 1 - static_cast<int>(digits.size()), 0), '0') + digits;
  }
  static bool is_all(const std::string& digits, char digit) {
    return digits.find_first_not_of(digit) == std::string::npos;
  }

  Rules& rules_;
  int decimals_;
};

}  // namespace

NodeId json_integer(Rules& rules, const Bounds& bounds) {
  const auto [low, high] = scaled(bounds, 0);
  return Speller(rules, 0).range(low, high);
}

NodeId json_number(Rules& rules, const Bounds& bounds) {
  constexpr double beyond_any = 1e115;
  if (!bounds.is_too_low(-beyond_any) && !bounds.is_too_high(beyond_any))
    return read_regex(rules, R"(-?(0|[1-9]\d{0,14})(\.\d{1,15})?([eE][-+]?\d\d?)?)");

  // The 15 digits are shared out: the whole part gets what the bounds need, and 9 at an open end.
  const auto [low, high] = scaled(bounds, 0);
  const long long nearest = low <= 0 && high >= 0 ? 0 : std::min(std::abs(low), std::abs(high));
  int whole_digits = 0;
  for (const long long end : {std::abs(low), std::abs(high)}) {
    const int needed = end >= largest ? std::max(9, digits_in(nearest) + 1) : digits_in(end);
    whole_digits = std::max(whole_digits, std::min(needed, max_digits));
  }
  // Six decimals, or more if the range would hold fewer than a thousand numbers.
  const int most = max_digits - whole_digits;
  for (int decimals = std::min(6, most);; ++decimals) {
    const auto [from, to] = scaled(bounds, decimals);
    if (to - from >= 1000 || decimals == most) return Speller(rules, decimals).range(from, to);
  }
}

std::optional<NodeId> json_multiple(Rules& rules, const Bounds& bounds, long long step, int limit) {
  const auto [low, high] = scaled(bounds, 0);
  NodeIds multiples;
  for (long long value = low + (step - low % step) % step; value <= high; value += step) {
    if (std::ssize(multiples) == limit) return {};
    multiples.push_back(rules.text(std::to_string(value)));
  }
  return rules.choice(multiples);
}

}  // namespace gpt2::grammar
