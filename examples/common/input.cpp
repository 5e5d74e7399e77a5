#include "common/input.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "common/failure.hpp"
#include "common/signals.hpp"

namespace cli {

Input::Input(const std::string& path)
    : name_(path == "-" ? "standard input" : path),
      descriptor_(path == "-" ? STDIN_FILENO : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  struct stat status {};
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) cannot_read();
  if (S_ISREG(status.st_mode)) size_ = static_cast<std::uint64_t>(status.st_size);
}

Input::~Input() {
  if (descriptor_ != STDIN_FILENO) close(descriptor_);
}

std::string Input::read(std::chrono::milliseconds patience) {
  pollfd input{.fd = descriptor_, .events = POLLIN, .revents = 0};
  if (ended_ || poll(&input, 1, static_cast<int>(patience.count())) <= 0) return {};

  std::string bytes(std::size_t{16} * 1024, '\0');
  const ssize_t count = ::read(descriptor_, bytes.data(), bytes.size());
  if (count < 0 && (errno == EINTR || errno == EAGAIN)) return {};
  if (count < 0) cannot_read();
  bytes.resize(static_cast<std::size_t>(count));
  bytes_read_ += bytes.size();
  ended_ = count == 0;
  return bytes;
}

std::string Input::read_all() {
  std::string bytes;
  while (!ended_) {
    bytes += read(std::chrono::milliseconds(100));
    check_interrupt();
  }
  return bytes;
}

std::optional<double> Input::share_read() const {
  if (size_ == 0) return {};
  return static_cast<double>(bytes_read_) / static_cast<double>(size_);
}

void Input::cannot_read() const {
  const std::string reason = last_system_error();
  fail(ErrorCode::invalid_input, "cannot read ", name_, ": ", reason);
}

}  // namespace cli
