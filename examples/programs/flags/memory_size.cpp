#include "flags/memory_size.hpp"

#include <cstdlib>

#include "terminal/failure.hpp"

namespace cli {

MemorySize parse_memory_size(const std::string& text) {
  const std::string_view whole = trimmed(text);
  const std::string digits(whole.substr(0, whole.find_first_not_of("0123456789.")));
  const std::string unit = lower_case(trimmed(whole.substr(digits.size())));
  char* stop = nullptr;
  double size = std::strtod(digits.c_str(), &stop);

  if (*stop == '\0' && size > 0) {
    if (unit == "%" && size <= 100) return {.share_of_free = size / 100};
    for (const std::string prefix : {"", "k", "m", "g", "t"}) {
      const bool matches =
          unit == prefix || unit == prefix + "b" || (!prefix.empty() && unit == prefix + "ib");
      if (matches && size >= 1 && size < 0x1p63) return {.bytes = static_cast<std::uint64_t>(size)};
      size *= 1024;
    }
  }
  fail(ErrorCode::invalid_input,
       "must be a size such as 200M, 1.5G or 512MiB, or up to 100% of what is free, not '", text,
       "'");
}

}  // namespace cli
