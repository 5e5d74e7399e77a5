// The library as a guest in another program.
#include <algorithm>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "support/engines.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

std::ptrdiff_t entries_of(const fs::path& folder) {
  // Under Wine it is there, but tells of the wrong process.
  if (fs::path::preferred_separator != '/' || !fs::exists(folder))
    skip("this system has no /proc to count threads and files in");
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

/// The system takes a moment to show what a thread has done.
template <class Condition>
bool eventually(Condition condition) {
  for (int tries = 0; tries < 2000 && !condition(); ++tries) std::this_thread::sleep_for(5ms);
  return condition();
}

TEST_CASE("a load reports its progress, and ends at whichever report the host cancels",
          "[device]") {
  const ModelFolder folder;
  std::vector<double> reports;
  open(folder.path(), {.on_progress = [&](double done) {
         reports.push_back(done);
         return true;
       }});
  CHECK(reports.front() == 0);
  CHECK(reports.back() == 1);
  CHECK(std::ranges::is_sorted(reports));
  CHECK(reports.size() > 2);

  for (const int cancelled : {1, 2, 3}) {
    int count = 0;
    const auto engine = Engine::open(
        folder.path(),
        on_device({.threads = 2, .on_progress = [&](double) { return ++count < cancelled; }}));
    CHECK(engine.error().code == ErrorCode::cancelled);
    CHECK(count == cancelled);
  }
}

TEST_CASE("a callback that throws gives an error value", "[device]") {
  const ModelFolder folder;
  const auto engine = Engine::open(folder.path(), {.on_progress = [](double) -> bool {
                                     throw std::runtime_error("window closed");
                                   }});
  CHECK(engine.error().message == "window closed");

  const auto fails = [](auto...) { throw std::runtime_error("disk full"); };
  Engine logging = open(folder.path(), {.on_log = fails});
  CHECK(logging.score({.text = "a b", .on_logits = fails}).error().code == ErrorCode::internal);
  CHECK(logging.score({.text = "a b"}));
}

TEST_CASE("a step or a score inside a callback does nothing, and the text goes on") {
  const ModelFolder folder;
  Engine engine = open(folder.path());
  Request request{.max_tokens = 6, .seed = 1, .ignore_eos = true};
  const std::vector<Token> expected = generate(engine, request).tokens;
  request.on_logits = [&](auto...) {
    CHECK(engine.step().empty());
    CHECK(engine.step(1ms).empty());
    CHECK(engine.score({.text = "a b"}).error().code == ErrorCode::busy);
    CHECK(engine.stream({}).begin()->error->code == ErrorCode::busy);
  };
  CHECK(generate(engine, request).tokens == expected);
}

TEST_CASE("an engine may be destroyed inside its own stream or callback") {
  const ModelFolder folder;
  const Request request{.max_tokens = 6, .ignore_eos = true};
  int events = 0;
  for (const Event& event : Engine::open(folder.path())->stream(request))
    events += int(event.token.has_value());
  CHECK(events == 6);

  auto engine = std::make_unique<Engine>(open(folder.path()));
  for (const Event& event : engine->stream(request)) {
    events += int(event.token.has_value());
    engine.reset();
  }
  CHECK(events == 12);

  const auto destroy = [&](auto...) { engine.reset(); };
  engine = std::make_unique<Engine>(open(folder.path()));
  REQUIRE(engine->submit({.on_logits = destroy}));
  CHECK(engine->step().empty());
  engine = std::make_unique<Engine>(open(folder.path()));
  CHECK(engine->score({.tokens = {1, 2, 3}, .on_logits = destroy})->scored == 2);
}

TEST_CASE("a stream may be destroyed inside a callback, or read past its end") {
  const ModelFolder folder;
  Engine engine = open(folder.path());
  std::unique_ptr<Stream> stream;
  // NOLINTNEXTLINE(modernize-make-unique): a stream cannot be moved.
  stream.reset(new Stream(
      engine.stream({.ignore_eos = true, .on_logits = [&](auto...) { stream.reset(); }})));
  CHECK(drain(engine).begin()->second.last.finish == Finish::cancelled);

  Stream empty = engine.stream({.max_tokens = 0});
  CHECK_FALSE((++ ++ ++empty.begin())->token);
}

TEST_CASE("what was moved from, or failed to open, refuses every call") {
  const ModelFolder folder;
  Engine moved = open(folder.path());
  const Engine kept = std::move(moved);
  Result<Engine> failed = Engine::open(folder.path() / "absent");
  REQUIRE_FALSE(failed);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  for (Engine* engine : {&moved, &*failed}) {
    engine->cancel(1);
    CHECK(engine->idle());
    CHECK(engine->step().empty());
    CHECK(engine->profile().empty());
    CHECK_FALSE(engine->plan().fits);
    CHECK_THAT(engine->submit({}).error().message, Catch::Matchers::ContainsSubstring("not open"));
    CHECK_FALSE(engine->score({.text = "a"}));
    CHECK(engine->stream({}).begin()->error != nullptr);
    CHECK(engine->tokenizer().size() == 0);
    CHECK_FALSE(engine->tokenizer().encode("a"));
    CHECK_FALSE(engine->tokenizer().decode(std::vector{1}));
  }
  CHECK_FALSE(Engine::open(*Model::open(folder.path() / "absent")));
  CHECK_FALSE(plan(Model()));
}

TEST_CASE("engines that close in the middle of their work leave no thread, file or memory",
          "[device]") {
  const ModelFolder folder;
  const auto open_and_close = [&] {
    Result<Engine> engine = Engine::open(folder.path(), on_device({.batch_size = 2, .threads = 3}));
    if (!engine || !engine->submit({.samples = 3, .tokens = random_tokens(70, 1)})) return false;
    engine->step(200us);
    return true;
  };
  REQUIRE(open_and_close());
  const auto threads = entries_of("/proc/self/task");
  const auto files = entries_of("/proc/self/fd");

  bool all_opened = true;
  {
    const HeapWatch watch;
    for (int round = 0; round < (on_gpu() ? 3 : 30); ++round) all_opened &= open_and_close();
  }
  CHECK(all_opened);
  CHECK(HeapWatch::held_bytes() == 0);
  CHECK(entries_of("/proc/self/fd") == files);
  CHECK(eventually([&] { return entries_of("/proc/self/task") <= threads; }));
}

TEST_CASE("the workers of an engine that is not stepped are asleep") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.threads = 4});
  REQUIRE(engine.submit({.max_tokens = 100000, .ignore_eos = true}));
  engine.step(2ms);
  const auto threads = entries_of("/proc/self/task");
  REQUIRE(threads >= 4);

  CHECK(eventually([] {
    int running = 0;
    for (const auto& task : fs::directory_iterator("/proc/self/task")) {
      std::string status;
      std::getline(std::ifstream(task.path() / "stat"), status);
      running += int(status.find(") R ") != std::string::npos);
    }
    return running == 1;
  }));
}

TEST_CASE("engines with models of their own run on different threads", "[device]") {
  const ModelFolder folder;
  const auto write = [&](std::string& text) {
    Result<Engine> engine = Engine::open(folder.path(), on_device({.threads = 2}));
    if (!engine) return;
    const Request request{.max_tokens = on_gpu() ? 16 : 128, .seed = 1, .ignore_eos = true};
    for (const Event& event : engine->stream(request)) text += event.text;
  };
  std::string ours;
  std::string theirs;
  std::thread other([&] { write(theirs); });
  write(ours);
  other.join();
  CHECK_FALSE(ours.empty());
  CHECK(ours == theirs);
}

}  // namespace
}  // namespace gpt2::test
