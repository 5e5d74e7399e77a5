// Four characters talk at once, from 2 ms of each frame on the game's own thread.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <gpt2/gpt2.hpp>
#include <optional>
#include <thread>

#include "scene.hpp"
#include "village.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto frame_time = 1'000'000us / frames_per_second;
constexpr auto slice = 2ms;
constexpr std::uint64_t budget = gpt2::MiB(200);

int fail(const std::string& message) {
  std::fprintf(stderr, "error: %s\n", message.c_str());
  return 1;
}

void begin_line(gpt2::Engine& engine, Character& character, std::uint64_t number) {
  const std::uint64_t turn = number + character.lines++;
  character.topic = topics[turn % topics.size()];
  character.bubble.clear();
  // The persona comes first, so the engine computes it once and finds it again for later lines.
  const std::string prompt = character.persona + std::string("\n\nThe traveller asked about ") +
                             character.topic + ", and " + character.name + " answered.\n\n\"";
  const auto request = engine.submit({.prompt = prompt,
                                      .max_tokens = 40,
                                      .seed = turn,
                                      .stop = {"\"", "\n"},
                                      .repetition_penalty = 1.1F,
                                      .min_tokens = 20,
                                      .ban = {"kill", "killed", "blood"},
                                      .end_at_sentence = true});
  character.request = request ? *request : 0;
  if (!request) character.bubble = request.error().message;
}

void hear(const gpt2::Event& event, Character& character, int next_line_frame) {
  character.bubble += event.error != nullptr ? event.error->message : event.text;
  if (event.token) ++character.tokens;
  if (event.finish) {
    character.request = 0;
    character.next_line_frame = next_line_frame;
  }
}

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void report(std::span<const Character> cast, std::vector<Frame> frames, double seconds) {
  for (const Character& character : cast) {
    std::printf("%-18s %5.1f tokens a second\n", character.name, character.tokens / seconds);
  }
  std::ranges::sort(frames, {}, &Frame::step_ms);
  const auto percentile = [&](int p) { return frames[(frames.size() - 1) * p / 100].step_ms; };
  std::printf("step(2ms): median %.2f ms, p99 %.2f ms, longest %.2f ms\n", percentile(50),
              percentile(99), percentile(100));
  std::printf("%zu frames in %.1f s\n", frames.size(), seconds);
}

}  // namespace

int main(int argc, char** argv) {
  const bool headless = argc == 4 && std::string_view(argv[2]) == "--headless";
  const double seconds = headless ? std::strtod(argv[3], nullptr) : 0;
  if (argc != 2 && !(seconds > 0)) return fail("usage: game MODEL [--headless SECONDS]");

  auto cast = villagers();
  auto engine = gpt2::Engine::open(
      argv[1], {.memory = budget, .batch_size = int(cast.size()), .context = 256, .threads = 2});
  if (!engine) return fail(engine.error().message);
  std::optional<Scene> scene;
  if (!headless) scene.emplace(budget, engine->plan().total_bytes);
  if (scene && !scene->error().empty()) return fail(scene->error());
  // With no reader to wait for, all four talk all the time.
  const int pause = headless ? 0 : 3 * frames_per_second;

  std::vector<Frame> frames;
  const auto start = Clock::now();
  auto next_frame = start;
  do {
    const int frame = int(frames.size());
    const auto frame_start = Clock::now();
    for (std::size_t i = 0; i < cast.size(); ++i) {
      if (cast[i].request == 0 && frame >= cast[i].next_line_frame) begin_line(*engine, cast[i], i);
    }

    const auto step_start = Clock::now();
    const std::span<const gpt2::Event> events = engine->step(slice);
    const double step_ms = milliseconds_since(step_start);
    for (const gpt2::Event& event : events) {
      hear(event, *std::ranges::find(cast, event.request, &Character::request), frame + pause);
    }

    if (scene) scene->draw(cast, frames);
    frames.push_back({step_ms, milliseconds_since(frame_start)});
    next_frame = std::max(next_frame + frame_time, Clock::now());
    std::this_thread::sleep_until(next_frame);
  } while (scene ? scene->is_open() : milliseconds_since(start) < seconds * 1000);
  report(cast, frames, milliseconds_since(start) / 1000);
}
