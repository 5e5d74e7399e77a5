// Numbers and words for messages.
#pragma once

#include <spdlog/fmt/fmt.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace cli {

/// "126 MiB", "1.50 GiB". Rounded up, so that a size that is shown is enough as a budget.
std::string size_text(std::uint64_t bytes);

/// "1 token", "2 tokens".
std::string counted(std::uint64_t count, std::string_view noun);

/// Changes ASCII letters only.
std::string lower_case(std::string_view text);

std::string_view trimmed(std::string_view text);

/// The library names an option by its field, as in "`memory = 172 MiB`". This names its flag.
std::string with_flags(std::string_view message);

/// What `errno` stands for.
std::string last_system_error();

}  // namespace cli
