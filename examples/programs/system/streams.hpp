// The three standard streams. posix/ and windows/ define this.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace cli {

enum class Stream { input, output, error };

/// Makes sure that no file takes the place of a stream that is closed. Using that stream fails.
void reserve_streams() noexcept;

bool is_terminal(Stream stream);
/// Whether it is a terminal that obeys escape sequences.
bool takes_escapes(Stream stream);
/// The width of the terminal that stderr goes to.
std::size_t terminal_columns();

/// These write the exact bytes, at once. A closed pipe on stdout ends the program quietly, and any
/// other failure with an error. A failure on stderr has nowhere to be reported.
void write_stdout(std::string_view bytes);
void write_stderr(std::string_view bytes) noexcept;

/// Converts UTF-16 with the system's own call. Nothing if it holds half a character.
std::optional<std::string> utf8_of(std::u16string_view text);

}  // namespace cli
