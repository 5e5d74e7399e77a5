// Who goes first, and what the prefix cache keeps.
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

Request ambient_line(unsigned seed) {
  return {.max_tokens = 30, .seed = seed, .ignore_eos = true, .tokens = random_tokens(20, seed)};
}

TEST_CASE("an urgent request speaks in the next pass, and those that it pauses keep their texts",
          "[device]") {
  const ModelFolder folder({.heads = 2, .width = 64, .positions = 64});
  Options options{.batch_size = 2, .precision = Precision::f32, .draft = false};
  // It lacks either a place in the batch, or pages.
  if (GENERATE(false, true) && !on_gpu()) {
    options.batch_size = 3;
    options.memory = plan(folder.path(), options)->minimum_bytes;
    for (int tries = 0; tries < 100 && plan(folder.path(), options)->batch_size < 3; ++tries)
      options.memory += 2048;
    REQUIRE(plan(folder.path(), options)->batch_size == 3);
  }
  Engine alone = open(folder.path(), options);
  Engine engine = open(folder.path(), options);
  for (unsigned seed = 1; seed <= 3; ++seed) REQUIRE(engine.submit(ambient_line(seed)));
  Completions completions;
  for (int pass = 0; pass < 4; ++pass) gather(engine.step(), completions);
  engine.step({});  // A batch is under way.

  Request urgent = ambient_line(4);
  urgent.priority = 1;
  REQUIRE(*engine.submit(urgent) == 4);
  gather(engine.step(), completions);
  // Beside a speaker, a prompt may take two passes.
  if (!completions.contains({4, 0})) gather(engine.step(), completions);
  CHECK(completions.contains({4, 0}));

  while (!engine.idle()) gather(engine.step(), completions);
  for (unsigned seed = 1; seed <= 4; ++seed) {
    CHECK(completions.at({seed, 0}).tokens == generate(alone, ambient_line(seed)).tokens);
  }
}

TEST_CASE("requests end by priority and then by arrival, and a paused one can be cancelled") {
  const ModelFolder folder;
  Engine engine = open(folder.path());
  std::vector<RequestId> ended;
  const auto step = [&] {
    for (const Event& event : engine.step()) {
      if (event.finish) ended.push_back(event.request);
    }
  };
  for (const int priority : {0, 1, -1, 2, 1, 0}) {
    REQUIRE(engine.submit({.max_tokens = 60, .ignore_eos = true, .priority = priority}));
    step();
  }
  engine.cancel(1);
  while (!engine.idle()) step();
  CHECK(ended == std::vector<RequestId>{1, 4, 2, 5, 6, 3});
}

TEST_CASE("a score that is paused gives each position once, with the same numbers") {
  const ModelFolder folder;
  Engine engine = open(folder.path(), {.memory = plan(folder.path())->minimum_bytes});
  std::vector<std::size_t> positions;
  ScoreRequest request{.tokens = random_tokens(70, 1)};
  const Scores expected = *engine.score(request);
  if (GENERATE(false, true)) {
    request.on_logits = [&](std::size_t position, auto) { positions.push_back(position); };
  }
  const RequestId id = *engine.submit_score(request);
  Completions completions;
  while (!engine.idle()) {
    for (int turn = 0; turn < 400; ++turn) gather(engine.step({}), completions);
    if (engine.idle()) break;
    const RequestId urgent = *engine.submit({.max_tokens = 1, .priority = 1});
    while (!completions.contains({urgent, 0})) gather(engine.step({}), completions);
  }
  CHECK(completions.size() > 1);
  CHECK(same_numbers(completions.at({id, 0}).scores->logprobs, expected.logprobs));
  for (std::size_t i = 0; i < positions.size(); ++i) REQUIRE(positions[i] == i);
}

TEST_CASE("a prefix cache of its own keeps twelve personas at batch 1") {
  const ModelFolder folder({.layers = 1, .positions = 256});
  const int cache_tokens = GENERATE(0, 12 * 144);
  Engine engine = open(folder.path(), {.cache_tokens = cache_tokens});
  std::size_t reused = 0;
  for (unsigned turn = 0; turn < 24; ++turn) {
    const Request request{.max_tokens = 5, .tokens = random_tokens(130, turn % 12)};
    reused += generate(engine, request).last.reused_tokens;
  }
  CHECK(reused == (cache_tokens > 0 ? 12 * 128 : 0));
}

}  // namespace
}  // namespace gpt2::test
