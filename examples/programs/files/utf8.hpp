#pragma once

#include <string>
#include <string_view>

namespace cli {

bool is_utf8(std::string_view text);

void append_utf8(std::string& text, char32_t code_point);

/// The text with nothing in it that a terminal would obey. Control characters other than tab and
/// newline are spelled as in JSON, and bytes that are not UTF-8 become U+FFFD.
std::string printable(std::string_view text);

}  // namespace cli
