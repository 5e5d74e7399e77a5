#include "files/input.hpp"

#include <system_error>

#include "system/process.hpp"
#include "terminal/failure.hpp"

namespace cli {

Input::Input(const std::string& path, Reading reading)
    : name_(path == "-" ? "standard input" : path), reading_(reading) {
  try {
    reader_ = Reader::open(path);
    size_ = reader_->size();
  } catch (const std::system_error& error) {
    cannot_read(error.code().message());
  }
  check_size(size_);
  if (reading == Reading::whole && size_ == 0 && is_redirected_to()) {
    cannot_read("the output is redirected to it, so the shell has emptied it");
  }
}

std::string Input::read(std::chrono::milliseconds patience) {
  if (ended_) return {};
  try {
    std::optional<std::string> bytes = reader_->read(patience);
    ended_ = !bytes;
    bytes_read_ += bytes ? bytes->size() : 0;
    check_size(bytes_read_);
    return std::move(bytes).value_or("");
  } catch (const std::system_error& error) {
    cannot_read(error.code().message());
  }
}

std::optional<double> Input::share_read() const {
  if (size_ == 0) return {};
  return static_cast<double>(bytes_read_) / static_cast<double>(size_);
}

bool Input::is_redirected_to() const {
  return reader_->is_file_of(Stream::output) || reader_->is_file_of(Stream::error);
}

void Input::check_size(std::uint64_t bytes) const {
  if (reading_ == Reading::streamed || bytes <= most_text_bytes) return;
  cannot_read(fmt::format("it is longer than {}, the limit for one text; split it",
                          size_text(most_text_bytes)));
}

void Input::cannot_read(const std::string& reason) const {
  fail(ErrorCode::invalid_input, "cannot read {}: {}", name_, reason);
}

std::string read_whole_file(const std::string& path) {
  Input input(path, Reading::whole);
  std::string bytes;
  while (!input.ended()) {
    bytes += input.read(std::chrono::milliseconds(100));
    check_interrupt();
  }
  return bytes;
}

}  // namespace cli
