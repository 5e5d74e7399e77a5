// Results go to stdout, unbuffered: what is finished is written, however the program ends.
#pragma once

#include <string_view>

namespace cli {

bool output_is_terminal();
bool output_takes_colour();

/// A terminal gets the text made `printable`, and anything else its exact bytes. A closed pipe ends
/// the program quietly, and any other failure with an error.
void write_output(std::string_view text);

/// `colours` are the parameters of an SGR escape sequence, such as "1;31".
void write_coloured(std::string_view text, std::string_view colours);

}  // namespace cli
