// What a person types or pastes in the writing loop.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "files/text_file.hpp"

namespace cli {

/// Edits a line in place, with the earlier ones as its history. line_editor.cpp defines it.
class LineEditor {
 public:
  /// Null where there is no terminal to edit in, or the terminal edits lines itself.
  static std::unique_ptr<LineEditor> open(const char* prompt);
  virtual ~LineEditor() = default;

  /// Returns what was entered, or nullopt at the input's end and after Ctrl-C. Lines that are
  /// pasted together come as one text, but a command comes alone.
  virtual std::optional<std::string> read() = 0;
};

/// Reads from a line editor where there is one, and otherwise plain lines from standard input.
class Keyboard {
 public:
  Keyboard();

  /// Prompts, and returns as `LineEditor::read` does.
  std::optional<std::string> read();

 private:
  std::unique_ptr<LineEditor> editor_;
  TextFile input_{"-"};
  std::optional<std::string> ahead_;
};

/// A command starts with a slash and a letter. A space before it makes it text.
bool is_command(std::string_view line);

}  // namespace cli
