#include "terminal/output.hpp"

#include "files/utf8.hpp"
#include "system/environment.hpp"
#include "system/streams.hpp"
#include "terminal/format.hpp"

namespace cli {

bool output_is_terminal() {
  static const bool terminal = is_terminal(Stream::output);
  return terminal;
}

bool output_takes_colour() {
  return takes_escapes(Stream::output) && environment("NO_COLOR").empty();
}

void write_output(std::string_view text) {
  if (output_is_terminal()) {
    write_stdout(printable(text));
  } else {
    write_stdout(text);
  }
}

void write_coloured(std::string_view text, std::string_view colours) {
  // A line break's colour goes on a space before it. Left on, it might fill the next line.
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::string_view end = text.substr(line.size(), 1);
    write_stdout(fmt::format("\x1b[{}m{}{}\x1b[0m{}", colours, printable(line),
                             end.empty() ? "" : " ", end));
    text.remove_prefix(line.size() + end.size());
  }
}

}  // namespace cli
