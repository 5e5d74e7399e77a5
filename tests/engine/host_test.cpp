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

TEST_CASE("engines on different threads share nothing", "[device]") {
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
