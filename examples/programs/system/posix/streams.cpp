#include "system/streams.hpp"

#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <climits>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <type_traits>

#include "system/process.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

bool wait_for_room(int milliseconds) {
  pollfd output{.fd = STDOUT_FILENO, .events = POLLOUT, .revents = 0};
  return poll(&output, 1, milliseconds) != 0;
}

}  // namespace

void reserve_streams() noexcept {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // `open` takes the lowest free descriptor, which is this one. Stdin is opened for writing and
    // the others for reading, so that using them still fails.
    if (fcntl(descriptor, F_GETFD) >= 0) continue;
    open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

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
      fail(ErrorCode::internal, "cannot write the results: {}; the output is incomplete",
           last_system_error());
    }
  }
}

void write_stderr(std::string_view bytes) noexcept {
  static_cast<void>(std::fwrite(bytes.data(), 1, bytes.size(), stderr));
}

std::optional<std::string> utf8_of(std::u16string_view text) {
  static_assert(std::endian::native == std::endian::little);
  iconv_t opened = iconv_open("UTF-8", "UTF-16LE");
  if (reinterpret_cast<std::intptr_t>(opened) == -1) {
    fail(ErrorCode::invalid_input,
         "this system's iconv cannot read UTF-16; save the file as UTF-8");
  }
  const std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> owner(opened,
                                                                                iconv_close);
  std::string utf8(3 * text.size(), '\0');
  char* from = reinterpret_cast<char*>(const_cast<char16_t*>(text.data()));
  char* to = utf8.data();
  std::size_t bytes_left = 2 * text.size();
  std::size_t room = utf8.size();
  if (iconv(opened, &from, &bytes_left, &to, &room) == static_cast<std::size_t>(-1)) return {};
  utf8.resize(utf8.size() - room);
  return utf8;
}

}  // namespace cli
