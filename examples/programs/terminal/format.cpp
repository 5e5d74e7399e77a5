#include "terminal/format.hpp"

#include <cerrno>
#include <cmath>
#include <system_error>

namespace cli {

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1024) return counted(bytes, "byte");
  const auto rounded_up = [](double value, int decimals) {
    const double scale = std::pow(10, decimals);
    return fmt::format("{:.{}f}", std::ceil(value * scale) / scale, decimals);
  };
  double size = static_cast<double>(bytes) / 1024;
  for (const char* unit : {" KiB", " MiB"}) {
    if (size < 1024) return rounded_up(size, size < 10 ? 1 : 0) + unit;
    size /= 1024;
  }
  return rounded_up(size, 2) + " GiB";
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view spaces = " \t\r\n\f\v";
  const std::size_t first = text.find_first_not_of(spaces);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(spaces) + 1 - first);
}

std::string last_system_error() { return std::generic_category().message(errno); }

}  // namespace cli
