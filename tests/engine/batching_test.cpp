// Whatever else runs, and however it is stepped, a request gets the result that it gets alone.
#include <algorithm>
#include <array>
#include <random>

#include "support/engines.hpp"
#include "support/host_floats.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

class Traffic {
 public:
  Traffic(unsigned seed, const std::filesystem::path& model) : random_(seed) {
    // On a GPU, only f32 rounds so little that the tokens stay the same.
    const Precision precision = on_gpu() ? Precision::f32 : static_cast<Precision>(seed % 3);
    Options options = on_device({.threads = 1, .precision = precision});
    solo_.emplace(open(model, options));
    options.batch_size = 1 + below(6);
    options.threads = 1 + below(3);
    const Plan ample = *plan(model, options);
    options.memory = ample.minimum_bytes + (ample.total_bytes - ample.minimum_bytes) * below(9) / 8;
    engine_.emplace(open(model, options));
  }

  void run() {
    for (int turn = 0; turn < 60; ++turn) {
      if (below(4) == 0) submit_generation();
      if (below(12) == 0) submit_score();
      if (below(8) == 0 && !requests_.empty()) {
        const RequestId id = std::next(requests_.begin(), below(int(requests_.size())))->first;
        engine_->cancel(id);
        cancelled_.push_back(id);
      }
      step();
    }
    while (!engine_->idle()) step();
  }

  void check() {
    for (const auto& [id, request] : requests_) {
      REQUIRE(solo_->submit(request));
      for (const auto& [key, alone] : drain(*solo_))
        check_sample(id, results_.at({id, key.second}), alone);
    }
    for (const auto& [id, request] : score_requests_) {
      const Scores alone = *solo_->score(request);
      const Scores& scores = results_.at({id, 0}).scores.value();
      CHECK(scores.ranks == alone.ranks);
      CHECK(same_numbers(scores.logprobs, alone.logprobs));
    }
    // This needs a whole context of pages, which under the least budget is all of them.
    CHECK(generate(*engine_, {.max_tokens = 1, .tokens = random_tokens(80, 9)}).last.finish);
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }

  void step() {
    gather(below(4) == 0 ? engine_->step() : engine_->step(std::chrono::microseconds(below(300))),
           results_);
  }

  /// Few openings, so that many texts start alike.
  std::vector<Token> some_tokens() {
    auto tokens = random_tokens(1 + below(120), below(2));
    tokens[below(int(tokens.size()))] = below(299);
    return tokens;
  }

  void submit_generation() {
    const Request request{.max_tokens = 1 + below(on_gpu() ? 6 : 50),  // An emulated card is slow.
                          .seed = below(1000),
                          .temperature = float(below(3)),
                          .top_k = std::array{0, 20, 140, 280}[below(4)],
                          .top_p = below(2) == 0 ? 1 : 0.9F,
                          .samples = 1 + below(3),
                          .keep = below(40),
                          .tokens = some_tokens(),
                          .logprobs = 0};
    requests_[*engine_->submit(request)] = request;
  }

  void submit_score() {
    const ScoreRequest request{.tokens = some_tokens()};
    score_requests_[*engine_->submit_score(request)] = request;
  }

  void check_sample(RequestId id, const Completion& result, Completion alone) {
    if (result.last.finish == Finish::cancelled) {
      CHECK(std::ranges::count(cancelled_, id) > 0);
      alone.tokens.resize(result.tokens.size());
      alone.logprobs.resize(result.tokens.size());
    } else {
      CHECK(result.last.finish == alone.last.finish);
      CHECK(result.text == alone.text);
    }
    CHECK(result.tokens == alone.tokens);
    CHECK(same_numbers(result.logprobs, alone.logprobs));
  }

  std::mt19937 random_;
  std::optional<Engine> solo_;
  std::optional<Engine> engine_;
  std::map<RequestId, Request> requests_;
  std::map<RequestId, ScoreRequest> score_requests_;
  std::vector<RequestId> cancelled_;
  Completions results_;
};

TEST_CASE("random submits, cancels, budgets and step sizes give each request its solo result",
          "[device]") {
  const unsigned seed = GENERATE(range(0U, on_gpu() ? 2U : 12U));
  CAPTURE(seed);
  const ModelFolder folder;
  Traffic traffic(seed, folder.path());
  {
    const std::optional<GameFloats> mode =
        seed % 2 == 1 ? std::make_optional<GameFloats>() : std::nullopt;
    traffic.run();
  }
  traffic.check();
}

TEST_CASE("the host's floating-point mode changes no bit, and is its own again in callbacks") {
  // Weights so small that some products are subnormal.
  const ModelFolder folder({.edit = [](TinyTensor& tensor) {
    if (!tensor.name.starts_with("ln_f")) return;
    for (float& value : tensor.values) value *= 1e-38F;
  }});
  const auto precision = GENERATE(Precision::int8, Precision::f32);
  Engine plain = open(folder.path(), {.precision = precision});
  const Logits expected = logits_of(plain, random_tokens(30, 1));

  Logits actual;
  {
    const GameFloats mode;
    bool always_the_hosts = true;
    const auto note_mode = [&](auto...) { return always_the_hosts &= GameFloats::is_set(); };
    Engine engine =
        open(folder.path(),
             {.threads = 2, .precision = precision, .on_log = note_mode, .on_progress = note_mode});
    actual = logits_of(engine, random_tokens(30, 1));
    CHECK(engine.score({.tokens = {1, 2, 3}, .on_logits = note_mode}));
    generate(engine, {.prompt = "a ", .max_tokens = 2, .on_logits = note_mode});
    CHECK(note_mode());
  }
  CHECK(actual == expected);
}

}  // namespace
}  // namespace gpt2::test
