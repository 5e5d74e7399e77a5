#include "common/output.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "common/environment.hpp"
#include "common/failure.hpp"
#include "common/signals.hpp"
#include "common/utf8.hpp"

namespace cli {
namespace {

bool wait_for_room(int milliseconds) {
  pollfd output{.fd = STDOUT_FILENO, .events = POLLOUT, .revents = 0};
  return poll(&output, 1, milliseconds) != 0;
}

void write_bytes(std::string_view bytes) {
  while (!bytes.empty()) {
    std::size_t size = bytes.size();
    // After Ctrl-C a line is still finished, but not for a reader that has stopped reading.
    if (interrupted()) {
      if (!wait_for_room(2000)) check_interrupt();
      size = std::min<std::size_t>(size, PIPE_BUF);
    }
    const ssize_t count = write(STDOUT_FILENO, bytes.data(), size);
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EPIPE) {
      throw NothingLeftToDo();
    } else if (errno == EAGAIN) {
      wait_for_room(100);
    } else if (errno != EINTR) {
      fail(ErrorCode::internal, "cannot write the results: ", last_system_error(),
           "; the output is incomplete");
    }
  }
}

}  // namespace

bool output_is_terminal() {
  static const bool terminal = isatty(STDOUT_FILENO) == 1;
  return terminal;
}

bool output_takes_colour() {
  return output_is_terminal() && environment("TERM") != "dumb" && environment("NO_COLOR").empty();
}

void write_output(std::string_view text) {
  if (output_is_terminal()) {
    write_bytes(printable(text));
  } else {
    write_bytes(text);
  }
}

void write_coloured(std::string_view text, std::string_view colours) {
  // A line break's colour goes on a space before it. Left on, it might fill the next line.
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::string_view end = text.substr(line.size(), 1);
    write_bytes(
        concat("\x1b[", colours, 'm', printable(line), end.empty() ? "" : " ", "\x1b[0m", end));
    text.remove_prefix(line.size() + end.size());
  }
}

}  // namespace cli
