// Everything that goes to stderr: notices, errors and the progress bar.
#pragma once

#include <spdlog/fmt/fmt.h>

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace cli {

enum class Level { debug, info, warning, error };

/// Messages below this level are dropped, and above `info` so is the progress bar.
void set_least_level(Level level);

void say(Level level, std::string_view message);

template <class First, class... Rest>
void say(Level level, fmt::format_string<const First&, const Rest&...> format, const First& first,
         const Rest&... rest) {
  say(level, fmt::format(format, first, rest...));
}

/// Drops a message that differs from an earlier one only in its numbers, unless at level `debug`:
/// every line of a batch file may earn the same one.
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
