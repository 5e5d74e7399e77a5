// A village whose people talk, act and trade, from 2 ms of each frame on the game's own thread.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>
#include <thread>

#include "scene.hpp"
#include "village.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto frame_time = 1'000'000us / frames_per_second;
constexpr auto step_time = 2ms;
constexpr std::uint64_t memory_budget = gpt2::MiB(200);

int fail(const std::string& message) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  return 1;
}

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// Plays in place of a person. It hails the guard, saves in the middle of his answer, and loads
/// when he has finished, so that he finishes it again.
class Script {
 public:
  Key next_key(const Village& village) {
    const Character& guard = village.cast().back();
    const bool all_have_acted = std::ranges::all_of(village.cast(), [](const Character& character) {
      return character.turn > 1 || character.role == Role::guard;
    });
    const bool has_begun = guard.tokens.size() >= 5 || !guard.talking;
    const std::array is_due = {all_have_acted, has_begun, !guard.talking, !guard.talking};
    if (ended() || !is_due[step_]) return Key::none;
    return keys[step_++];
  }
  bool ended() const { return step_ == keys.size(); }

 private:
  static constexpr std::array keys = {Key::hail, Key::save, Key::load, Key::none};
  std::size_t step_ = 0;
};

/// Returns what to tell the player, if anything.
const char* obey(Key key, Village& village) {
  if (key == Key::hail) {
    village.hail_guard();
    return "You hail the guard.";
  }
  if (key == Key::save) {
    village.save();
    return "Saved.";
  }
  if (key == Key::load) return village.load() ? "Loaded." : "Nothing is saved.";
  return nullptr;
}

void report(const Village& village, std::vector<Frame> frames, double seconds) {
  for (std::size_t i = 0; i < Village::batch_size; ++i) {
    std::printf("%-8s %5.1f tokens a second\n", village.cast()[i].name,
                village.token_counts()[i] / seconds);
  }
  std::ranges::sort(frames, {}, &Frame::model_ms);
  const auto percentile = [&](int p) { return frames[(frames.size() - 1) * p / 100].model_ms; };
  std::printf("submit and step(2ms): median %.2f ms, p99 %.2f ms, longest %.2f ms\n",
              percentile(50), percentile(99), percentile(100));
  std::printf("%zu frames in %.1f s\n", frames.size(), seconds);
}

}  // namespace

int main(int argc, char** argv) {
  const bool headless = argc == 4 && std::string_view(argv[2]) == "--headless";
  const double seconds = headless ? std::strtod(argv[3], nullptr) : 0;
  if (argc != 2 && !(seconds > 0)) return fail("usage: game MODEL [--headless SECONDS]");

  // With no reader to wait for, everyone talks all the time.
  auto village = Village::open(argv[1], memory_budget, headless ? 0 : 3 * frames_per_second);
  if (!village) return fail(village.error().message);
  std::optional<Scene> scene;
  if (!headless) scene.emplace(memory_budget, village->plan().total_bytes);
  if (scene && !scene->error().empty()) return fail(scene->error());

  Script script;
  std::vector<Frame> frames;
  const auto start = Clock::now();
  auto next_frame = start;
  Key key = Key::none;
  do {
    const auto frame_start = Clock::now();
    const char* notice = obey(key, *village);
    const std::vector<const Character*> finished = village->update(step_time);
    const double model_ms = milliseconds_since(frame_start);

    if (scene) {
      if (notice != nullptr) scene->announce(notice);
      scene->draw(village->cast(), frames);
    } else {
      if (notice != nullptr) std::puts(notice);
      for (const Character* character : finished) {
        std::printf("%s, turn %d: %s\n", character->name, character->turn,
                    character->bubble.c_str());
      }
    }
    frames.push_back({model_ms, milliseconds_since(frame_start)});
    next_frame = std::max(next_frame + frame_time, Clock::now());
    std::this_thread::sleep_until(next_frame);
    key = scene ? scene->next_key() : script.next_key(*village);
  } while (scene ? key != Key::quit
                 : !script.ended() || milliseconds_since(start) < seconds * 1000);
  report(*village, frames, milliseconds_since(start) / 1000);
}
