#include "generate/keyboard.hpp"

#include <cctype>
#include <utility>

#include "system/process.hpp"
#include "system/streams.hpp"
#include "terminal/format.hpp"

namespace cli {

using namespace std::chrono_literals;

constexpr const char* keyboard_prompt = "> ";

Keyboard::Keyboard() : editor_(LineEditor::open(keyboard_prompt)) {}

std::optional<std::string> Keyboard::read() {
  if (interrupted()) return {};
  if (editor_) return editor_->read();
  const bool terminal = is_terminal(Stream::input);
  if (terminal) write_stderr(keyboard_prompt);
  std::optional<std::string> text = std::exchange(ahead_, {});
  while (!text && !input_.ended() && !interrupted()) text = input_.read_line(100ms);
  if (!text && terminal) write_stderr("\n");
  if (!text || !terminal || trimmed(*text).empty() || is_command(*text)) return text;

  // A line that follows this fast was pasted.
  while ((ahead_ = input_.read_line(20ms)) && !is_command(*ahead_)) *text += '\n' + *ahead_;
  return text;
}

#ifdef _WIN32
// A Windows console has its own editing and history.
std::unique_ptr<LineEditor> LineEditor::open(const char* /*prompt*/) { return nullptr; }
#endif

bool is_command(std::string_view line) {
  return line.size() > 1 && line[0] == '/' &&
         std::isalpha(static_cast<unsigned char>(line[1])) != 0;
}

}  // namespace cli
