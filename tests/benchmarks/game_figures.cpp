// What a game gets from grammars, priorities and the prefix cache. A frame is one step(2ms). The
// engine has one thread, so the process's CPU time is the stepping thread's own.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <memory>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "gpt2/gpt2.hpp"
#include "gpt2/grammar.hpp"

namespace {

using gpt2::Engine;
using gpt2::Event;
using gpt2::Request;
using gpt2::RequestId;
using Rule = std::shared_ptr<const gpt2::Constraint>;

constexpr std::chrono::milliseconds slice(2);
constexpr int rounds = 5;

constexpr const char* item_schema = R"({"properties": {
  "name": {"type": "string", "minLength": 1, "maxLength": 24},
  "kind": {"enum": ["weapon", "armor", "potion"]},
  "price": {"type": "integer", "minimum": 1, "maximum": 500},
  "rare": {"type": "boolean"}}, "required": ["name", "kind", "price", "rare"]})";
constexpr const char* item_prompt =
    R"({"name": "Iron Sword", "kind": "weapon", "price": 40, "rare": false})"
    "\n";
/// Almost nothing is forced here, so it shows the cost of the masks.
constexpr const char* story_schema =
    R"({"properties": {"story": {"type": "string", "minLength": 400}}, "required": ["story"]})";

[[noreturn]] void die(const gpt2::Error& error) {
  std::fprintf(stderr, "error: %s\n", error.message.c_str());
  std::exit(1);
}

template <class T>
T checked(gpt2::Result<T> result) {
  if (!result) die(result.error());
  return *std::move(result);
}

double own_ms() { return 1000.0 * static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

double percentile(std::vector<double> values, std::size_t percent) {
  std::sort(values.begin(), values.end());
  return values[(values.size() - 1) * percent / 100];
}

template <class Measure>
double median_of(Measure measure) {
  std::vector<double> values(rounds);
  std::generate(values.begin(), values.end(), measure);
  return percentile(values, 50);
}

/// A prompt that shares no page with an earlier one.
std::vector<gpt2::Token> fresh_tokens(int count) {
  static gpt2::Token opening = 1000;
  std::vector<gpt2::Token> tokens(count);
  std::iota(tokens.begin(), tokens.end(), ++opening);
  return tokens;
}

RequestId say(Engine& engine, int prompt_tokens, int tokens, int priority) {
  return checked(engine.submit({.max_tokens = tokens,
                                .seed = 1,
                                .ignore_eos = true,
                                .tokens = fresh_tokens(prompt_tokens),
                                .priority = priority}));
}

/// Runs one frame, and counts the tokens that each of two requests got in it.
std::pair<int, int> frame(Engine& engine, RequestId first = 0, RequestId second = 0) {
  std::pair<int, int> tokens;
  for (const Event& event : engine.step(slice)) {
    if (event.error) die(*event.error);
    if (event.token && event.request == first) ++tokens.first;
    if (event.token && event.request == second) ++tokens.second;
  }
  return tokens;
}

double frames_until(Engine& engine, RequestId request, int tokens) {
  int frames = 0;
  for (; tokens > 0 && !engine.idle(); ++frames) tokens -= frame(engine, request).first;
  return frames;
}

void dismiss(Engine& engine, const std::vector<RequestId>& requests) {
  for (const RequestId request : requests) engine.cancel(request);
  while (!engine.idle()) frame(engine);
}

/// Tokens a second under the rule, against a free text of the same length after the same prompt.
double speed_under(Engine& engine, const Rule& rule, const char* prompt) {
  const auto run = [&](Request request, double& ms) {
    int tokens = 0;
    const double start = own_ms();
    for (const Event& event : engine.stream(std::move(request))) {
      if (event.error) die(*event.error);
      tokens += event.token ? 1 : 0;
    }
    ms += own_ms() - start;
    return tokens;
  };
  double warm_up = 0;
  run({.prompt = prompt, .max_tokens = 1}, warm_up);
  double free_ms = 0;
  double ruled_ms = 0;
  for (unsigned seed = 0; seed < 4 * rounds; ++seed) {
    const int tokens =
        run({.prompt = prompt, .max_tokens = 48, .seed = seed, .constraint = rule}, ruled_ms);
    run({.prompt = prompt, .max_tokens = tokens, .seed = seed, .ignore_eos = true}, free_ms);
  }
  return free_ms / ruled_ms;
}

double urgent_frames(Engine& engine, int ambient_lines) {
  std::vector<RequestId> lines;
  lines.reserve(ambient_lines + 1);
  for (int i = 0; i < ambient_lines; ++i) lines.push_back(say(engine, 12, 200, 0));
  if (!lines.empty()) frames_until(engine, lines[0], 3);
  // The line arrives at another point of a pass in each round.
  static int round = 0;
  for (int i = ++round % rounds; i > 0; --i) frame(engine);
  lines.push_back(say(engine, 12, 20, 1));
  const double frames = frames_until(engine, lines.back(), 1);
  dismiss(engine, lines);
  return frames;
}

/// A speaker's tokens a frame while a long prompt is read, against the same speaker alone.
double pace_kept(Engine& engine) {
  const RequestId speaker = say(engine, 12, 1000, 1);
  frames_until(engine, speaker, 1);
  const double alone = 40 / frames_until(engine, speaker, 40);
  const RequestId reader = say(engine, 700, 1, 0);
  int tokens = 0;
  int frames = 0;
  for (bool is_read = false; !is_read && tokens < 900; ++frames) {
    const auto [spoken, read] = frame(engine, speaker, reader);
    tokens += spoken;
    is_read = read > 0;
  }
  dismiss(engine, {speaker, reader});
  return tokens / (frames * alone);
}

/// The share of prompt tokens that are reused, once each persona has spoken.
double reuse_among_personas(Engine& engine) {
  std::vector<std::vector<gpt2::Token>> personas(12);
  for (auto& persona : personas) persona = fresh_tokens(130);
  double reused = 0;
  double all = 0;
  for (int turn = 0; turn < 3 * 12; ++turn) {
    std::vector<gpt2::Token> prompt = personas[turn % 12];
    for (const gpt2::Token token : fresh_tokens(4)) prompt.push_back(token);
    for (const Event& event : engine.stream({.max_tokens = 8, .seed = 1, .tokens = prompt})) {
      if (event.error) die(*event.error);
      if (!event.finish || turn < 12) continue;
      reused += static_cast<double>(event.reused_tokens);
      all += static_cast<double>(event.prompt_tokens);
    }
  }
  return reused / all;
}

/// The time of each step, while chatter, items, choices, a resumed text and urgent lines all run.
std::vector<double> busy_steps_ms(Engine& engine, const Rule& item) {
  std::vector<double> steps;
  const auto run = [&](int frames) {
    for (; frames > 0 && !engine.idle(); --frames) {
      const double start = own_ms();
      frame(engine);
      steps.push_back(own_ms() - start);
    }
  };
  for (unsigned seed = 0; seed < rounds; ++seed) {
    say(engine, 300, 8, 0);
    for (int i = 0; i < 3; ++i) say(engine, 12, 40, 0);
    checked(engine.submit({.prompt = item_prompt, .seed = seed, .constraint = item}));
    checked(engine.submit({.prompt = "The guard", .seed = seed, .choices = {" ran.", " slept."}}));
    checked(
        engine.submit({.prompt = "Hello", .max_tokens = 20, .seed = seed, .resume = {11, 314}}));
    for (int i = 0; i < 3; ++i) {
      run(100);
      say(engine, 12, 10, 1);
    }
    while (!engine.idle()) run(1);
  }
  return steps;
}

void print_row(const char* work, double measured, const char* target) {
  std::printf("| %-66s | %8.2f | %-13s |\n", work, measured, target);
  std::fflush(stdout);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: game_figures MODEL_FOLDER\n", stderr);
    return 2;
  }
  Engine engine = checked(Engine::open(argv[1], {.batch_size = 4, .threads = 1}));
  const auto vocabulary = checked(gpt2::grammar::Vocabulary::prepare(engine.tokenizer()));
  const Rule item = checked(gpt2::grammar::from_json_schema(vocabulary, item_schema));
  const Rule story = checked(gpt2::grammar::from_json_schema(vocabulary, story_schema));

  std::printf("| %-66s | measured | %-13s |\n", "at int8, on one thread", "target");
  std::printf("| %s | -------- | ------------- |\n", std::string(66, '-').c_str());
  print_row("tokens a second under a schema, against none",
            speed_under(engine, story, "The old map showed"), "at least 0.95");
  print_row("the same, for an item of four short fields", speed_under(engine, item, item_prompt),
            "above 1.3");
  const double idle = median_of([&] { return urgent_frames(engine, 0); });
  print_row("frames to an urgent line's first token, full engine against idle",
            median_of([&] { return urgent_frames(engine, 8); }) / idle, "at most 2");
  print_row("a speaker's pace while a 700-token prompt is read, against alone",
            median_of([&] { return pace_kept(engine); }), "at least 0.5");
  Engine single = checked(Engine::open(argv[1], {.threads = 1, .cache_tokens = 2048}));
  print_row("prompt tokens reused by twelve 130-token personas, at batch 1",
            reuse_among_personas(single), "at least 0.85");
  Engine busy =
      checked(Engine::open(argv[1], {.batch_size = 4, .threads = 1, .cache_tokens = 2048}));
  print_row("99th percentile of step(2ms) with all of this on, in ms",
            percentile(busy_steps_ms(busy, item), 99), "at most 2.2");
}
