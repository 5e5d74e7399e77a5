#include "files/input.hpp"

#include <system_error>

#include "system/signals.hpp"
#include "terminal/failure.hpp"

namespace cli {

Input::Input(const std::string& path) : name_(path == "-" ? "standard input" : path) {
  try {
    reader_ = Reader::open(path);
    size_ = reader_->size();
  } catch (const std::system_error& error) {
    cannot_read(error.code().message());
  }
}

std::string Input::read(std::chrono::milliseconds patience) {
  if (ended_) return {};
  try {
    std::optional<std::string> bytes = reader_->read(patience);
    ended_ = !bytes;
    bytes_read_ += bytes ? bytes->size() : 0;
    return std::move(bytes).value_or("");
  } catch (const std::system_error& error) {
    cannot_read(error.code().message());
  }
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

void Input::cannot_read(const std::string& reason) const {
  fail(ErrorCode::invalid_input, "cannot read ", name_, ": ", reason);
}

}  // namespace cli
