#include "system/streams.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <cstdio>

#include "system/environment.hpp"
#include "system/signals.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

bool wait_for_room(int milliseconds) {
  pollfd output{.fd = STDOUT_FILENO, .events = POLLOUT, .revents = 0};
  return poll(&output, 1, milliseconds) != 0;
}

}  // namespace

bool is_terminal(Stream stream) {
  static_assert(int(Stream::output) == STDOUT_FILENO && int(Stream::error) == STDERR_FILENO);
  return isatty(int(stream)) == 1;
}

bool takes_escapes(Stream stream) { return is_terminal(stream) && environment("TERM") != "dumb"; }

std::size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void write_stdout(std::string_view bytes) {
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

void write_stderr(std::string_view bytes) noexcept {
  static_cast<void>(std::fwrite(bytes.data(), 1, bytes.size(), stderr));
}

}  // namespace cli
