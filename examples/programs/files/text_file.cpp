#include "files/text_file.hpp"

#include <utility>

#include "files/utf8.hpp"
#include "system/signals.hpp"
#include "terminal/failure.hpp"

namespace cli {

std::optional<std::string> TextFile::read_line(std::chrono::milliseconds patience) {
  std::size_t end = text_.find('\n', next_);
  while (end == std::string::npos) {
    if (input_.ended() || interrupted()) return {};
    const std::string bytes = input_.read(patience);
    if (bytes.empty() && !input_.ended()) return {};

    text_.erase(0, std::exchange(next_, 0));
    const std::size_t searched = text_.size();
    undecoded_ += bytes;
    decode();
    if (input_.ended() && !text_.empty() && !text_.ends_with('\n')) text_ += '\n';
    end = text_.find('\n', searched);
  }
  std::string line = text_.substr(next_, end - next_);
  next_ = end + 1;
  bytes_given_ += line.size() + 1;
  ++line_number_;

  // On any line, since `cat` joins files with their marks.
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (line.starts_with(byte_order_mark)) line.erase(0, byte_order_mark.size());
  return line;
}

std::optional<double> TextFile::share_read() const {
  const std::optional<double> share = input_.share_read();
  if (!share || bytes_given_ == 0) return {};
  const std::size_t bytes_decoded = bytes_given_ + text_.size() - next_;
  return *share * static_cast<double>(bytes_given_) / static_cast<double>(bytes_decoded);
}

void TextFile::detect_encoding() {
  if (undecoded_.size() < 2) {
    // A lone newline is someone pressing Enter, who waits for an answer.
    if (input_.ended() || undecoded_ == "\n") encoding_ = Encoding::utf8;
    return;
  }
  // Without a mark, UTF-16 shows by the zero byte in a Latin letter.
  const bool first_zero = undecoded_[0] == 0;
  const bool second_zero = undecoded_[1] == 0;
  if (undecoded_.starts_with("\xFF\xFE") || (second_zero && !first_zero)) {
    encoding_ = Encoding::utf16_little;
  } else if (undecoded_.starts_with("\xFE\xFF") || (first_zero && !second_zero)) {
    encoding_ = Encoding::utf16_big;
  } else {
    encoding_ = Encoding::utf8;
  }
}

void TextFile::decode() {
  if (encoding_ == Encoding::unknown) detect_encoding();
  if (encoding_ == Encoding::unknown) return;
  const std::string utf8 =
      encoding_ == Encoding::utf8 ? std::exchange(undecoded_, {}) : take_utf16();
  for (const char byte : utf8) {
    if (byte != '\n' || !after_return_) text_ += byte == '\r' ? '\n' : byte;
    after_return_ = byte == '\r';
  }
}

/// Half a character comes out as bytes that are not UTF-8, which `check_text` refuses.
std::string TextFile::take_utf16() {
  const auto unit_at = [&](std::size_t offset) -> char32_t {
    const unsigned first = static_cast<unsigned char>(undecoded_[offset]);
    const unsigned second = static_cast<unsigned char>(undecoded_[offset + 1]);
    return encoding_ == Encoding::utf16_big ? (first << 8U) | second : (second << 8U) | first;
  };
  std::string utf8;
  std::size_t offset = 0;
  for (; offset + 2 <= undecoded_.size(); offset += 2) {
    char32_t code_point = unit_at(offset);
    if ((code_point & 0xFC00U) == 0xD800) {
      if (offset + 4 > undecoded_.size()) break;
      if (const char32_t low = unit_at(offset + 2); (low & 0xFC00U) == 0xDC00) {
        code_point = 0x10000 + ((code_point & 0x3FFU) << 10U) + (low & 0x3FFU);
        offset += 2;
      }
    }
    append_utf8(utf8, code_point);
  }
  undecoded_.erase(0, offset);
  if (input_.ended() && !undecoded_.empty()) utf8 += '\xFF';
  return utf8;
}

void check_text(std::string_view line) {
  if (line.find('\0') != std::string_view::npos) {
    fail(ErrorCode::invalid_input, "this is not text, as it has zero bytes; save it as UTF-8 text");
  }
  if (!is_utf8(line)) {
    fail(ErrorCode::invalid_input,
         "this is not UTF-8: the file is in a legacy code page, such as Windows-1252, or damaged; "
         "save it as UTF-8");
  }
}

void check_text(std::string_view line, std::string_view place) {
  try {
    check_text(line);
  } catch (const Failure& failure) {
    fail(failure.code(), place, ": ", failure.what());
  }
}

std::string read_whole_text(const std::string& path) {
  TextFile file(path);
  std::string text;
  while (!file.ended()) {
    const std::optional<std::string> line = file.read_line(std::chrono::milliseconds(100));
    check_interrupt();
    if (!line) continue;
    check_text(*line, concat(file.name(), ", line ", file.line_number()));
    if (file.line_number() > 1) text += '\n';
    text += *line;
  }
  return text;
}

std::string read_text(const std::string& path) {
  std::string text = read_whole_text(path);
  text.erase(0, text.find_first_not_of('\n'));
  while (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace cli
