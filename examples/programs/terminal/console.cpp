#include "terminal/console.hpp"

#include <algorithm>
#include <set>

#include "files/utf8.hpp"
#include "system/process.hpp"
#include "system/streams.hpp"
#include "terminal/format.hpp"

namespace cli {
namespace {

constexpr std::string_view erase_line = "\r\x1b[K";

struct Console {
  bool terminal = takes_escapes(Stream::error);
  bool colour = terminal && environment("NO_COLOR").empty();
  Level least_level = Level::info;
  bool bar_shown = false;
  std::string subject;
  std::set<std::string> said;
};

Console& console() {
  static Console instance;
  return instance;
}

void erase_bar() {
  if (console().bar_shown) write_stderr(erase_line);
  console().bar_shown = false;
}

std::string prefix(Level level) {
  if (level < Level::warning) return {};
  const bool error = level == Level::error;
  const char* word = error ? "error:" : "warning:";
  if (!console().colour) return fmt::format("{} ", word);
  return fmt::format("{}{}\x1b[0m ", error ? "\x1b[1;31m" : "\x1b[1;33m", word);
}

}  // namespace

void set_least_level(Level level) { console().least_level = level; }

void say(Level level, std::string_view message) {
  if (level < console().least_level) return;
  erase_bar();
  write_stderr(prefix(level) + printable(with_flags(message)) + '\n');
}

void say_once(Level level, std::string_view message) {
  constexpr std::size_t most_kinds = 50;
  if (level < console().least_level) return;
  if (console().least_level > Level::debug) {
    std::string kind(message);
    std::erase_if(kind, [](char letter) { return letter >= '0' && letter <= '9'; });
    if (console().said.size() == most_kinds || !console().said.insert(kind).second) return;
  }
  if (console().subject.empty()) {
    say(level, message);
  } else {
    const bool all_shown = console().least_level == Level::debug;
    say(level, fmt::format("{}: {}{}", console().subject, message,
                           all_shown ? "" : " (--verbose shows any more like this)"));
  }
}

Subject::Subject(std::string name) { console().subject = std::move(name); }
Subject::~Subject() { console().subject.clear(); }

ProgressBar::~ProgressBar() { erase_bar(); }

void ProgressBar::show(std::optional<double> done, std::string_view detail) {
  if (!console().terminal || console().least_level > Level::info) return;
  if (Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + interval;

  std::string line = title_ + ' ';
  if (done) {
    constexpr std::size_t cells = 20;
    const auto percent = static_cast<std::size_t>(std::clamp(*done, 0.0, 1.0) * 100);
    const std::size_t filled = percent * cells / 100;
    line += fmt::format("[{}{}] {}% ", std::string(filled, '#'), std::string(cells - filled, '.'),
                        percent);
  }
  line += detail;
  // A line that wraps could not be erased.
  write_stderr(fmt::format("{}{}", erase_line, printable(line.substr(0, terminal_columns() - 1))));
  console().bar_shown = true;
}

bool output_is_terminal() {
  static const bool terminal = is_terminal(Stream::output);
  return terminal;
}

bool output_takes_colour() {
  return takes_escapes(Stream::output) && environment("NO_COLOR").empty();
}

void write_output(std::string_view text) {
  if (output_is_terminal()) {
    write_stdout(printable(text));
  } else {
    write_stdout(text);
  }
}

void write_coloured(std::string_view text, std::string_view colours) {
  // A line break is shown as a coloured space. Colour that is left on would fill the next line.
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::string_view end = text.substr(line.size(), 1);
    write_stdout(fmt::format("\x1b[{}m{}{}\x1b[0m{}", colours, printable(line),
                             end.empty() ? "" : " ", end));
    text.remove_prefix(line.size() + end.size());
  }
}

}  // namespace cli
