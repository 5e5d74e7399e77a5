// Results go to stdout, unbuffered, so that what is finished is written however the program ends.
// Notices, errors and the progress bar go to stderr.
#pragma once

#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace cli {

bool output_is_terminal();
bool output_takes_colour();

/// A terminal gets the text made `printable`, and anything else its exact bytes. A closed pipe ends
/// the program quietly, and any other failure with an error.
void write_output(std::string_view text);

/// `colours` are the parameters of an SGR escape sequence, such as "1;31".
void write_coloured(std::string_view text, std::string_view colours);

enum class Level { debug, info, warning, error };

/// Drops messages below this level. A level above `info` also hides the progress bar.
void set_least_level(Level level);

void say(Level level, std::string_view message);

template <class First, class... Rest>
void say(Level level, fmt::format_string<const First&, const Rest&...> format, const First& first,
         const Rest&... rest) {
  say(level, fmt::format(format, first, rest...));
}

/// Drops a message that differs from an earlier one only in its numbers, because every line of a
/// batch file may cause the same one. `--verbose` shows them all.
void say_once(Level level, std::string_view message);

/// While it lives, `say_once` names what its messages are about, as in "line 7: …".
class Subject {
 public:
  explicit Subject(std::string name);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  ~Subject();
};

/// Appears only on a terminal, and only for work that takes a while.
class ProgressBar {
 public:
  explicit ProgressBar(std::string title) : title_(std::move(title)) {}
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// `done` runs from 0 to 1, where the end is known.
  void show(std::optional<double> done, std::string_view detail = {});

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds interval{200};

  std::string title_;
  Clock::time_point next_draw_ = Clock::now() + interval;
};

}  // namespace cli
