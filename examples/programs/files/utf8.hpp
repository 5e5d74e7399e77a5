// What the programs need to know about UTF-8 text. utf8proc does the work.
#pragma once

#include <string>
#include <string_view>

namespace cli {

/// Fails unless the bytes are UTF-8 text. The message starts with `place`, if that is given.
void check_text(std::string_view text, std::string_view place = {});

/// The text with nothing in it that a terminal would obey. Control characters other than tab and
/// newline are spelled as in JSON, and bytes that are not UTF-8 become U+FFFD.
std::string printable(std::string_view text);

/// A form in which names are equal if they differ only in case, or in how an accent is stored.
std::string case_folded(std::string_view text);

}  // namespace cli
