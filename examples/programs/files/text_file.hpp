// Text as people save it: UTF-8 or UTF-16, with or without a byte-order mark, with any line ends.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "files/input.hpp"

namespace cli {

/// Gives a file's lines in UTF-8, without their ends.
class TextFile {
 public:
  explicit TextFile(const std::string& path) : input_(path) {}

  /// Nothing at the end, or if the input is silent for `patience`.
  std::optional<std::string> read_line(std::chrono::milliseconds patience);

  bool ended() const { return input_.ended() && next_ == text_.size(); }
  /// Of the line last read, from 1.
  std::size_t line_number() const { return line_number_; }
  const std::string& name() const { return input_.name(); }
  /// From 0 to 1, where the file's size is known.
  std::optional<double> share_read() const;

 private:
  enum class Encoding { unknown, utf8, utf16_little, utf16_big };

  void detect_encoding();
  void decode();
  std::string take_utf16();

  Input input_;
  Encoding encoding_ = Encoding::unknown;
  std::string undecoded_;
  bool after_return_ = false;
  std::string text_;      ///< Decoded, with "\n" for every line end.
  std::size_t next_ = 0;  ///< Where in `text_` the next line starts.
  std::size_t line_number_ = 0;
  std::size_t bytes_given_ = 0;
};

/// Fails unless the line is text, with a message that lacks only its place.
void check_text(std::string_view line);
void check_text(std::string_view line, std::string_view place);

/// A whole file as one text, less its last newline.
std::string read_whole_text(const std::string& path);

/// The same without the empty lines at its start and end: editors add them unasked.
std::string read_text(const std::string& path);

}  // namespace cli
