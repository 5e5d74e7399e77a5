#pragma once

#include <optional>
#include <string>

#include "files/text_file.hpp"

namespace cli {

/// Lines from standard input, as the terminal has let them be edited.
class Keyboard {
 public:
  /// Prompts, and waits for a command or some text. Lines that are pasted together come as one
  /// text. Nothing at the input's end, or after Ctrl-C.
  std::optional<std::string> read();

 private:
  TextFile input_{"-"};
  std::optional<std::string> ahead_;
};

/// A slash and a letter start a command. After a space they are text.
bool is_command(std::string_view line);

}  // namespace cli
