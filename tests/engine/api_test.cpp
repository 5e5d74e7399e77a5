#include <algorithm>
#include <thread>

#include "reference/reference.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using namespace std::chrono_literals;

const Request endless = {.prompt = "ab", .max_tokens = 1'000'000'000, .ignore_eos = true};

TEST_CASE("a greedy stream follows the reference model, and moves its window by the stated rule",
          "[device]") {
  const ModelFolder folder({.positions = 24});
  const Reference reference(folder.path());
  Engine engine = open(folder.path(), {.precision = Precision::f32});

  std::vector<Token> view = {5, 6, 7, 8, 9};
  int count = 0;
  for (const Event& event : engine.stream(
           {.max_tokens = 60, .temperature = 0, .keep = 4, .ignore_eos = true, .tokens = view})) {
    const std::vector<float> logits = reference.logits(view).back();
    view.push_back(Token(std::ranges::max_element(logits) - logits.begin()));
    REQUIRE(event.token == view.back());
    CHECK(event.finish.has_value() == (++count == 60));
    if (view.size() > 24) view.erase(view.begin() + 4, view.begin() + 14);
  }
  CHECK(count == 60);
  CHECK(engine.idle());
}

TEST_CASE("an over-long prompt is cut where it would be while growing, and the result says so",
          "[device]") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.context = 64});
  const auto cut = [&](int length) {
    return generate(engine, {.max_tokens = 1, .keep = 16, .tokens = random_tokens(length, 1)}).last;
  };
  CHECK(cut(64).truncated_tokens == 0);
  CHECK(cut(65).truncated_tokens == 24);
  CHECK(cut(65).prompt_tokens == 65);
  CHECK(cut(88).truncated_tokens == 24);
  CHECK(cut(88).reused_tokens == 48);
  CHECK(cut(89).truncated_tokens == 48);
}

TEST_CASE("saved tokens and a seed resume a text exactly, across window moves", "[device]") {
  const ModelFolder folder({.positions = 32});
  const Request request = {
      .max_tokens = 90, .seed = 7, .keep = 3, .ignore_eos = true, .tokens = {1, 2}};
  // A GPU rounds by the size of the batch, which at f32 is too little to change a token.
  const Options options{.precision = on_gpu() ? Precision::f32 : Precision::int8};
  Engine first = open(folder.path(), options);
  const std::vector<Token> whole = generate(first, request).tokens;

  for (const int saved : on_gpu() ? std::vector{44, 70} : std::vector{1, 29, 30, 31, 44, 45, 70}) {
    Request rest = request;
    rest.tokens.insert(rest.tokens.end(), whole.begin(), whole.begin() + saved);
    rest.max_tokens -= saved;
    Engine second = open(folder.path(), options);
    CHECK(generate(second, rest).tokens == std::vector(whole.begin() + saved, whole.end()));
  }
}

TEST_CASE("leaving a stream cancels its request, and frees the engine", "[device]") {
  const ModelFolder folder;
  Engine engine = open(folder.path());
  for (const Event& event : engine.stream(endless)) {
    CHECK_FALSE(event.finish);
    CHECK(engine.submit({}).error().code == ErrorCode::busy);
    break;
  }
  CHECK(engine.idle());
  CHECK(generate(engine, {.max_tokens = 3, .ignore_eos = true}).tokens.size() == 3);
}

TEST_CASE("an engine is busy until its stream's last event, though one pass gave several") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.batch_size = 3});
  int events = 0;
  for (const Event& event : engine.stream({.max_tokens = 1, .samples = 3})) {
    CHECK(event.finish);
    CHECK(engine.idle() == (++events == 3));
  }
}

TEST_CASE("a stream that is kept but not read can be stepped to its end") {
  const ModelFolder folder;
  Engine engine = open(folder.path());
  Stream stream = engine.stream({.max_tokens = 5, .ignore_eos = true});
  CHECK(stream.begin()->token);
  CHECK(drain(engine).begin()->second.tokens.size() == 4);
  CHECK(engine.submit({}));
}

TEST_CASE("a callback cannot slip a request in beside a score") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.batch_size = 2});
  int accepted = 0;
  const auto slip_in = [&](auto...) { accepted += int(bool(engine.submit({.max_tokens = 0}))); };
  CHECK(engine.score({.tokens = random_tokens(70, 1), .on_logits = slip_in}));
  CHECK(accepted == 0);
}

TEST_CASE("stream and score refuse while submitted requests run, and lose none of their events",
          "[device]") {
  const ModelFolder folder;
  Engine engine = open(folder.path());
  REQUIRE(engine.submit({.max_tokens = 5, .ignore_eos = true}));

  CHECK(engine.score({.text = "abc"}).error().code == ErrorCode::busy);
  int events = 0;
  for (const Event& event : engine.stream({})) {
    ++events;
    CHECK(event.finish == Finish::error);
    CHECK(event.error->code == ErrorCode::busy);
  }
  CHECK(events == 1);
  CHECK(drain(engine).begin()->second.tokens.size() == 5);
}

TEST_CASE("a cancel ends each sample with one event, whether it had started or not", "[device]") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.batch_size = 2});
  Request many = endless;
  many.samples = 600;  // More than one step's events.
  const RequestId id = *engine.submit(many);
  const RequestId other = *engine.submit({.max_tokens = 4, .ignore_eos = true});
  engine.step();
  engine.cancel(id);

  const Completions completions = drain(engine);
  CHECK(completions.size() == 601);
  for (const auto& [key, completion] : completions) {
    CHECK(completion.last.finish == (key.first == other ? Finish::length : Finish::cancelled));
  }
}

TEST_CASE("a cancel from another thread ends a step that has no deadline in sight", "[device]") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.threads = 2});
  const RequestId id = *engine.submit(endless);
  std::thread canceller([&] {
    std::this_thread::sleep_for(5ms);
    engine.cancel(id);
  });
  Completions completions;
  while (!engine.idle()) gather(engine.step(std::chrono::nanoseconds::max()), completions);
  canceller.join();
  CHECK(completions.at({id, 0}).last.finish == Finish::cancelled);
}

TEST_CASE("the queue has a stated limit, and a late cancel does not hit a newer request") {
  const ModelFolder folder;
  Engine engine = open(folder.path());
  const RequestId old = *engine.submit({.max_tokens = 0});
  drain(engine);

  for (int i = 0; i < Engine::max_requests; ++i) REQUIRE(engine.submit({.max_tokens = 0}));
  const auto refused = engine.submit({});
  REQUIRE_FALSE(refused);
  CHECK(refused.error().code == ErrorCode::busy);
  CHECK_THAT(refused.error().message, ContainsSubstring("1024"));

  engine.cancel(old);
  engine.cancel(0);
  const Completions completions = drain(engine);
  CHECK(std::ranges::count_if(completions, [](const auto& each) {
          return each.second.last.finish == Finish::length;
        }) == Engine::max_requests);
}

TEST_CASE("steps with no time still finish, and stop in the middle of a token") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.threads = 1});
  REQUIRE(engine.submit({.max_tokens = 1}));
  int steps = 0;
  for (; !engine.idle(); ++steps) engine.step(0ms);
  CHECK(steps > 20);
  CHECK(engine.step(1h).empty());
}

TEST_CASE("a model whose activations overflow gives an error, and not endless text", "[device]") {
  const ModelFolder folder({.edit = [](TinyTensor& tensor) {
    if (tensor.name.ends_with("ln_2.weight")) std::ranges::fill(tensor.values, 3e38F);
  }});
  Engine engine = open(folder.path(), {.precision = GENERATE(Precision::int8, Precision::f32)});
  const Completion completion = generate(engine, {.prompt = "ab"});
  CHECK(completion.tokens.empty());
  CHECK(completion.last.finish == Finish::error);
  CHECK_THAT(completion.error.value().message, ContainsSubstring("overflowed"));
  CHECK(engine.score({.text = "a b c"}).error().code == ErrorCode::bad_model);
}

TEST_CASE("a wrong option is refused by name, with its range") {
  const ModelFolder folder;
  const auto message = [&](const Options& options) {
    return Engine::open(folder.path(), options).error().message;
  };
  CHECK(message({.batch_size = 0}) == "batch_size is 0, but must be from 1 to 1024");
  CHECK(message({.context = 81}) == "context is 81, but must be from 0 to 80");
  CHECK(message({.threads = -1}) == "threads is -1, but must be from 0 to 256");
  CHECK(message({.gpu = 1}) == "gpu is set, but the device is the CPU; choose the device cuda");
  CHECK_THAT(message({.cudnn = true}),
             ContainsSubstring("cudnn is set, but the device is the CPU"));
}

TEST_CASE("cuda never falls back, and automatic says why it takes the CPU") {
  const ModelFolder folder;
  const int absent = 1000;
  CHECK(Engine::open(folder.path(), {.device = Device::cuda, .gpu = absent}).error().code ==
        ErrorCode::device);

  std::string log;
  open(folder.path(), {.device = Device::automatic,
                       .gpu = absent,
                       .on_log = [&](LogLevel, std::string_view message) { log += message; }});
  CHECK_THAT(log, ContainsSubstring("running on the CPU: "));
}

}  // namespace
}  // namespace gpt2::test
