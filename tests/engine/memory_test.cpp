#include <algorithm>
#include <cmath>

#include "support/engines.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using namespace std::chrono_literals;

const TinyModel large = {
    .layers = 4, .heads = 2, .width = 256, .vocabulary = 3000, .positions = 1024};

std::int64_t peak_of_run(const std::filesystem::path& model, const Options& options) {
  const HeapWatch watch;
  Engine engine = open(model, options);
  generate(engine, {.prompt = "ab", .max_tokens = 2, .samples = 3});
  return HeapWatch::peak_bytes();
}

TEST_CASE("the heap stays within the plan, and the plan within the budget") {
  const ModelFolder folder(large);
  for (const Precision precision : {Precision::int8, Precision::f16, Precision::f32}) {
    Options options{.batch_size = 8, .threads = 2, .precision = precision};
    const Plan ample = *plan(folder.path(), options);
    CHECK(ample.batch_size == 8);
    const std::uint64_t element_bytes = precision == Precision::f32 ? 4 : 2;
    CHECK(ample.kv_bytes / 1024 == 8 * 4 * 2 * 256 * element_bytes);

    for (const int share : {0, 1, 10, 50, 200}) {
      options.memory =
          ample.minimum_bytes + (ample.total_bytes - ample.minimum_bytes) * share / 100;
      const Plan planned = *plan(folder.path(), options);
      CAPTURE(precision, share);
      CHECK(planned.fits);
      CHECK(planned.context == 1024);
      CHECK(planned.total_bytes <= std::min(options.memory, ample.total_bytes));
      CHECK(planned.total_bytes ==
            planned.weights_bytes + planned.kv_bytes + planned.scratch_bytes + planned.other_bytes);
      CHECK(peak_of_run(folder.path(), options) <= std::int64_t(planned.total_bytes));
    }
  }
}

TEST_CASE("GPT-2 at int8 with a full context fits 192 MiB, tokenizer and load included", "[real]") {
  const auto model = real_model("gpt2");
  const Options options{.memory = MiB(192), .batch_size = 16};
  CHECK(plan(model, options)->context == 1024);
  CHECK(peak_of_run(model, options) <= std::int64_t(MiB(192)));
}

TEST_CASE("a size may have a fraction") {
  STATIC_REQUIRE(GiB(0.5) == 536'870'912);
  STATIC_REQUIRE(MiB(3) == 3'145'728);
}

TEST_CASE("a full queue stays within the plan", "[real]") {
  const auto model = real_model("distilgpt2");
  const HeapWatch watch;
  Engine engine = open(model);
  while (engine.submit({.prompt = "a ", .heal = true})) {
  }
  CHECK(HeapWatch::peak_bytes() <= std::int64_t(engine.plan().total_bytes));
}

TEST_CASE("what waiting requests hold is bounded in bytes, and one more is busy") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.memory = plan(folder.path())->minimum_bytes});
  CHECK(engine.plan().queue_bytes == MiB(4));
  Request request{.max_tokens = 1};
  ScoreRequest score{.tokens = random_tokens(2000, 1)};
  const int heavy = GENERATE(0, 1, 2, 3);
  for (int i = 0; i < 400; ++i) {
    const std::string word = "a word of some length " + std::to_string(i);
    if (heavy == 0) request.ban.push_back(word);
    if (heavy == 1) request.choices.push_back(word);
    if (heavy == 2 && i < 64) request.stop.emplace_back(250, 'x');
  }
  if (heavy == 1) request.max_tokens = 60;

  std::optional<HeapWatch> watch(std::in_place);
  Result<RequestId> last = 0;
  while (last) last = heavy == 3 ? engine.submit_score(score) : engine.submit(request);
  watch.reset();
  CAPTURE(heavy);
  CHECK(last.error().code == ErrorCode::busy);
  CHECK_THAT(last.error().message, ContainsSubstring("its limit is 4 MiB"));
  CHECK(HeapWatch::peak_bytes() <= std::int64_t(MiB(4.3)));
}

TEST_CASE("a long prompt is held only as far as it is in view, and a huge one is refused") {
  const ModelFolder folder;
  Engine engine = open(folder.path());
  {
    const HeapWatch watch;
    REQUIRE(engine.submit({.tokens = random_tokens(100'000, 1)}));
  }
  CHECK(HeapWatch::held_bytes() < 10'000);
  const auto refused = engine.submit({.prompt = std::string(MiB(8) + 1, 'a')});
  CHECK_THAT(refused.error().message, ContainsSubstring("at most 8388608 bytes"));
}

TEST_CASE("a tight budget drops drafts first, and then the prefix cache") {
  const ModelFolder folder(large);
  Options options{.cache_tokens = 4096};
  const Plan ample = *plan(folder.path(), options);
  CHECK(ample.draft);
  CHECK(ample.cache_tokens == 4096);

  options.memory = ample.total_bytes - 1;
  CHECK_FALSE(plan(folder.path(), options)->draft);
  CHECK(plan(folder.path(), options)->cache_tokens == 4096);

  std::string log;
  options.memory = ample.total_bytes - MiB(8);
  options.on_log = [&](LogLevel, std::string_view message) { log += message; };
  CHECK(open(folder.path(), options).plan().cache_tokens < 4096);
  CHECK_THAT(log, ContainsSubstring("a prefix cache of"));
}

TEST_CASE("a batch that the budget lowers gets a notice") {
  const ModelFolder folder(large);
  std::string log;
  const Engine engine =
      open(folder.path(), {.memory = plan(folder.path())->minimum_bytes,
                           .batch_size = 8,
                           .on_log = [&](LogLevel, std::string_view message) { log += message; }});
  CHECK(engine.plan().batch_size == 1);
  CHECK_THAT(log, ContainsSubstring("a batch of 1, not 8"));
}

TEST_CASE("what cannot fit is refused before any weight is read, and each remedy offered fits") {
  TinyModel unreadable = large;
  unreadable.edit = [](TinyTensor& tensor) { tensor.values[0] = NAN; };
  const ModelFolder folder(unreadable);
  Options options{.precision = Precision::f32};
  options.memory = plan(folder.path(), options)->minimum_bytes - 1;

  const auto engine = Engine::open(folder.path(), options);
  REQUIRE_FALSE(engine);
  CHECK(engine.error().code == ErrorCode::out_of_memory);
  const std::string& message = engine.error().message;
  CHECK(plan(folder.path(), options)->refusal == message);
  CHECK_THAT(message, ContainsSubstring("one 1024-token context 9 MiB"));

  const auto number_after = [&](const std::string& flag) {
    return std::stoi(message.substr(message.find(flag) + flag.size()));
  };
  CHECK(plan(folder.path(),
             {.memory = MiB(number_after("try `memory = ")), .precision = Precision::f32})
            ->fits);
  CHECK_THAT(message, ContainsSubstring("try `precision = f16`, which needs"));
  CHECK(plan(folder.path(), {.memory = options.memory, .precision = Precision::f16})->fits);
  options.context = number_after("try `context = ");
  CHECK(options.context > 1000);
  CHECK(plan(folder.path(), options)->fits);

  CHECK_THAT(plan(folder.path(), {.memory = 1})->refusal, ContainsSubstring("a smaller model"));
}

TEST_CASE("step allocates nothing when an urgent request takes a lower one's pages") {
  const ModelFolder folder;
  Options options{.memory = plan(folder.path())->minimum_bytes, .batch_size = 3};
  for (int tries = 0; tries < 99 && plan(folder.path(), options)->batch_size < 3; ++tries)
    options.memory += 1024;
  Engine engine = open(folder.path(), options);
  REQUIRE(engine.submit({.max_tokens = 20, .ignore_eos = true}));
  REQUIRE(engine.submit(
      {.max_tokens = 25, .samples = 2, .tokens = random_tokens(20, 1), .priority = 1}));
  const HeapWatch watch;
  while (!engine.idle()) engine.step();
  const std::int64_t allocations = HeapWatch::allocations();
  CHECK(allocations == 0);
}

TEST_CASE("step allocates nothing, whatever the requests") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.batch_size = 3, .threads = 2});
  REQUIRE(engine.submit({.max_tokens = 200, .samples = 4, .ignore_eos = true}));
  const RequestId doomed = *engine.submit({.max_tokens = 100000, .samples = 5, .ignore_eos = true});
  REQUIRE(engine.submit({.prompt = "the ca",
                         .stop = {"xy", "e"},
                         .top_k = 0,
                         .top_p = 0.9F,
                         .samples = 3,
                         .min_p = 0.01F,
                         .repetition_penalty = 1.2F,
                         .no_repeat_ngram = 2,
                         .ban = {"a", "b c"},
                         .end_at_sentence = true,
                         .heal = true,
                         .distinct = true,
                         .logprobs = 5}));
  REQUIRE(engine.submit({.on_logits = [](auto, auto logits) { std::ranges::fill(logits, NAN); }}));
  REQUIRE(engine.submit_score({.tokens = random_tokens(300, 1), .word_boundary_correction = true}));
  REQUIRE(engine.submit_score({.tokens = random_tokens(300, 2)}));

  engine.step();
  REQUIRE(engine.submit({.samples = 3, .choices = {"a b c", "d", "e f"}, .priority = 1}));

  int finished = 0;
  const HeapWatch watch;
  while (!engine.idle()) {
    for (const Event& event : engine.step(100us)) {
      finished += int(event.finish.has_value());
      if (event.request == doomed) engine.cancel(doomed);
    }
  }
  const std::int64_t allocations = HeapWatch::allocations();
  CHECK(allocations == 0);
  CHECK(finished == 18);
}

/// Fails each allocation of `attempt` in turn, until it gets through without reaching that one.
template <class Attempt>
void check_every_failure(Attempt attempt) {
  REQUIRE_FALSE(attempt());  // Libraries may keep what they allocate on first use.
  for (std::int64_t failing = 0;; ++failing) {
    std::optional<HeapWatch> watch(std::in_place, failing);
    const std::optional<ErrorCode> error = attempt();
    watch.reset();
    CAPTURE(failing);
    REQUIRE(HeapWatch::held_bytes() == 0);
    if (HeapWatch::allocations() <= failing) {
      REQUIRE(failing > 10);
      return;
    }
    REQUIRE(error == ErrorCode::out_of_memory);
  }
}

template <class T>
std::optional<ErrorCode> code_of(const Result<T>& result) {
  return result ? std::nullopt : std::optional(result.error().code);
}

TEST_CASE("each allocation of open may fail: an error value comes back, and nothing leaks") {
  const ModelFolder folder({.layers = 1});
  const Options options{.threads = 3, .device = Device::automatic, .on_log = [](auto...) {}};
  check_every_failure([&] { return code_of(Engine::open(folder.path(), options)); });
}

TEST_CASE("each allocation of a request may fail, and leaves the engine as it was") {
  const ModelFolder folder;
  Engine engine = open(folder.path());
  check_every_failure([&] {
    const auto code = code_of(engine.score({.text = "a b c d e f", .words = true}));
    engine.step();
    return engine.idle() ? code : ErrorCode::internal;
  });
}

}  // namespace
}  // namespace gpt2::test
