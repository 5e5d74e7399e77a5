// Text as people save it: UTF-8, or UTF-16 with a byte-order mark, and with any line ends.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "files/input.hpp"
#include "files/utf8.hpp"
#include "terminal/failure.hpp"

namespace cli {

/// The most bytes in a line of a file that is streamed, or in a row of a table.
inline constexpr std::size_t most_line_bytes = std::size_t{16} << 20U;

/// A line was skipped for its length. The message does not give the line's number.
struct LineTooLong : Failure {
  using Failure::Failure;
};

/// Gives a file's lines in UTF-8, without their ends. `check_text` finds those that are not text.
class TextFile {
 public:
  explicit TextFile(const std::string& path, Reading reading = Reading::streamed);

  /// Nothing at the end, or if the input is silent for `patience`. After `LineTooLong`, reading
  /// may go on with the next line.
  std::optional<std::string> read_line(std::chrono::milliseconds patience);

  bool ended() const { return input_.ended() && start_ == bytes_.size() && skipped_ == 0; }
  /// Of the line last read, from 1.
  std::size_t line_number() const { return line_number_; }
  const std::string& name() const { return input_.name(); }
  bool is_redirected_to() const { return input_.is_redirected_to(); }
  /// From 0 to 1, where the file's size is known.
  std::optional<double> share_read() const;

 private:
  enum class Encoding { unknown, utf8, utf16_little, utf16_big };

  bool read_mark();
  char16_t unit_at(std::size_t offset) const;
  std::optional<std::string> find_line();
  std::string take_line(std::size_t end, std::size_t next);

  Input input_;
  std::size_t most_bytes_;  ///< In a line.
  Encoding encoding_ = Encoding::unknown;
  std::string bytes_;          ///< As they are in the file.
  std::size_t start_ = 0;      ///< Where in `bytes_` the next line starts.
  std::size_t searched_ = 0;   ///< How far its end has been looked for.
  std::size_t skipped_ = 0;    ///< Bytes of it that were dropped, if it is too long.
  std::size_t given_ = 0;      ///< Bytes of the lines before it.
  bool after_return_ = false;  ///< A line feed that comes next belongs to the last line's end.
  std::size_t line_number_ = 0;
};

/// A whole file as one text, without the one final line end that editors add.
std::string read_text(const std::string& path);

}  // namespace cli
