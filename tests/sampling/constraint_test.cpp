// The engine's side of the seam for constraints. tests/grammar has the ready-made ones.
#include <regex>
#include <stdexcept>

#include "sampling/puppet.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

Request shaped_request(const Puppet& puppet, const std::string& shape) {
  return {.prompt = "ab", .seed = 1, .constraint = shaped(puppet.engine.tokenizer(), shape)};
}

TEST_CASE("a constrained text fits, even where none of the top-k would", "[device]") {
  Puppet puppet({.batch_size = 3});
  Request request = shaped_request(puppet, "{é: ????, n: ?}");
  request.top_k = GENERATE(0, 1, 40);
  request.samples = 3;
  for (const Completion& sample : puppet.samples(request)) {
    CHECK(std::regex_match(sample.text, std::regex("\\{é: [a-z]{4}, n: [a-z]\\}")));
    CHECK(sample.last.finish == Finish::stop);
  }
}

TEST_CASE("a text that is cut off says so, and one that just completes does too") {
  Puppet puppet;
  Request request = shaped_request(puppet, "1?3");
  request.max_tokens = 2;
  CHECK(generate(puppet.engine, request).last.finish == Finish::length);
  request.max_tokens = 3;
  CHECK(generate(puppet.engine, request).last.finish == Finish::stop);
  CHECK(generate(puppet.engine, shaped_request(puppet, "")).last.finish == Finish::stop);
}

TEST_CASE("no end token, stop string or callback can end a text that is not complete") {
  Puppet puppet;
  Request request = shaped_request(puppet, "??*");
  request.logit_bias = {{Puppet::end_of_text, 1000}};
  const Completion ended = generate(puppet.engine, request);
  CHECK(ended.text.size() == 2);
  CHECK(ended.last.finish == Finish::eos);

  request.logit_bias = {{puppet.token("a"), 1000}, {puppet.token("b"), 500}};
  request.stop = {"a"};
  const Completion stopped = generate(puppet.engine, request);
  CHECK(stopped.text == "bb");
  CHECK(stopped.last.finish == Finish::stop);

  request = shaped_request(puppet, "?");
  request.on_logits = [&](auto, std::span<float> logits) { logits[puppet.token("1")] = INFINITY; };
  CHECK(std::regex_match(generate(puppet.engine, request).text, std::regex("[a-z]")));
}

TEST_CASE("drafts serve while the mask stays the same, and none outlives a change of it",
          "[device]") {
  const auto run = [](bool draft) {
    Puppet puppet({.precision = Precision::f32, .draft = draft});
    Request request =
        shaped_request(puppet, std::string(20, '?') + "1" + std::string(20, '?') + "*");
    request.temperature = 0;
    request.logit_bias = {{puppet.token("a"), 1000}, {Puppet::end_of_text, 2000}};
    REQUIRE(puppet.engine.submit(request));
    std::pair<std::string, int> text_and_steps;
    for (; !puppet.engine.idle(); ++text_and_steps.second) {
      for (const Event& event : puppet.engine.step()) text_and_steps.first += event.text;
    }
    return text_and_steps;
  };
  const auto [text, steps] = run(true);
  CHECK(text == std::string(20, 'a') + "1" + std::string(20, 'a'));
  CHECK(steps < run(false).second / 2);
}

TEST_CASE("forced text goes through in one pass") {
  Puppet puppet;
  REQUIRE(puppet.engine.submit(shaped_request(puppet, "?0123456789?")));
  CHECK(puppet.engine.step().size() == 1);
  // No step works beyond its first events, so these came with no pass between them.
  int passes = 0;
  for (int event = 0; event < 10; ++event) {
    const auto before = puppet.engine.profile()[0].time;
    REQUIRE(puppet.engine.step().size() == 1);
    passes += int(puppet.engine.profile()[0].time != before);
  }
  CHECK(passes == 0);
  CHECK(puppet.engine.step().back().finish == Finish::stop);
}

TEST_CASE("a constraint that throws, or is for another vocabulary, gives an error value") {
  struct Broken final : Constraint {
    std::unique_ptr<Matcher> start() const override { throw std::runtime_error("broken"); }
  };
  Puppet puppet;
  CHECK(generate(puppet.engine, {.constraint = std::make_shared<Broken>()}).error->code ==
        ErrorCode::internal);
  const ModelFolder other;
  CHECK_THAT(open(other.path()).submit(shaped_request(puppet, "?")).error().message,
             ContainsSubstring("another vocabulary"));

  Request request = shaped_request(puppet, "1 cat");
  request.ban = {"cat"};
  CHECK_THAT(generate(puppet.engine, request).error->message, ContainsSubstring("no next token"));
}

}  // namespace
}  // namespace gpt2::test
