#include "files/text_file.hpp"

#include <utility>

#include "system/process.hpp"
#include "system/streams.hpp"

namespace cli {

TextFile::TextFile(const std::string& path, Reading reading)
    : input_(path, reading),
      most_bytes_(reading == Reading::whole ? most_text_bytes : most_line_bytes) {}

std::optional<std::string> TextFile::read_line(std::chrono::milliseconds patience) {
  for (;;) {
    if (std::optional<std::string> line = find_line()) return line;
    if (input_.ended() || interrupted()) return {};
    const std::string more = input_.read(patience);
    if (more.empty() && !input_.ended()) return {};
    bytes_.erase(0, start_);
    searched_ -= std::exchange(start_, 0);
    bytes_ += more;
  }
}

std::optional<double> TextFile::share_read() const {
  const std::optional<double> share = input_.share_read();
  if (!share || given_ == 0) return {};
  const std::size_t held = bytes_.size() - start_;
  return *share * static_cast<double>(given_) / static_cast<double>(given_ + held);
}

/// False while too few bytes have come to tell whether they are a byte-order mark.
bool TextFile::read_mark() {
  if (!input_.ended() && (bytes_.empty() || bytes_ == "\xFF" || bytes_ == "\xFE")) return false;
  encoding_ = Encoding::utf8;
  if (bytes_.starts_with("\xFF\xFE")) encoding_ = Encoding::utf16_little;
  if (bytes_.starts_with("\xFE\xFF")) encoding_ = Encoding::utf16_big;
  return true;
}

char16_t TextFile::unit_at(std::size_t offset) const {
  const auto first = static_cast<unsigned char>(bytes_[offset]);
  if (encoding_ == Encoding::utf8) return first;
  const auto second = static_cast<unsigned char>(bytes_[offset + 1]);
  return static_cast<char16_t>(encoding_ == Encoding::utf16_big ? first * 256 + second
                                                                : second * 256 + first);
}

std::optional<std::string> TextFile::find_line() {
  if (encoding_ == Encoding::unknown && !read_mark()) return {};
  const std::size_t width = encoding_ == Encoding::utf8 ? 1 : 2;
  for (const std::size_t size = bytes_.size(); searched_ + width <= size; searched_ += width) {
    const char16_t unit = unit_at(searched_);
    if (unit != '\n' && unit != '\r') continue;
    const bool after_return = std::exchange(after_return_, unit == '\r');
    if (unit == '\r' || !after_return || searched_ > start_ || skipped_ > 0) {
      return take_line(searched_, searched_ + width);
    }
    start_ += width;
  }
  if (skipped_ > 0 || searched_ - start_ > most_bytes_) {
    skipped_ += searched_ - std::exchange(start_, searched_);
  }
  // A device may never give a line end.
  if (skipped_ > most_text_bytes) input_.stop();
  if (input_.ended() && !ended()) return take_line(bytes_.size(), bytes_.size());
  return {};
}

std::string TextFile::take_line(std::size_t end, std::size_t next) {
  const std::size_t start = start_;
  const std::size_t skipped = std::exchange(skipped_, 0);
  start_ = searched_ = next;
  given_ += skipped + next - start;
  ++line_number_;
  if (skipped + end - start > most_bytes_) {
    throw LineTooLong(
        {ErrorCode::invalid_input,
         fmt::format("the line is longer than {}, the limit{}", size_text(most_bytes_),
                     skipped > most_text_bytes ? ", and the input is not read further" : "")});
  }

  std::string line;
  if (encoding_ == Encoding::utf8) {
    line = bytes_.substr(start, end - start);
  } else {
    std::u16string units;
    for (std::size_t at = start; at + 2 <= end; at += 2) units += unit_at(at);
    // Half a character becomes a byte that `check_text` refuses.
    line = utf8_of(units).value_or("\xFF") + ((end - start) % 2 == 1 ? "\xFF" : "");
  }
  // A mark may start any line, since `cat` joins files with their marks.
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (line.starts_with(byte_order_mark)) line.erase(0, byte_order_mark.size());
  return line;
}

std::string read_text(const std::string& path) {
  TextFile file(path, Reading::whole);
  std::string text;
  while (!file.ended()) {
    const std::optional<std::string> line = file.read_line(std::chrono::milliseconds(100));
    check_interrupt();
    if (!line) continue;
    check_text(*line, fmt::format("{}, line {}", file.name(), file.line_number()));
    if (file.line_number() > 1) text += '\n';
    text += *line;
  }
  return text;
}

}  // namespace cli
