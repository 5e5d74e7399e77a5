// What researchers measure beside log-probabilities: entropies, hidden states and words.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "cpu/backend.hpp"
#include "reference/reference.hpp"
#include "support/engines.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

/// A model of three layers, with its engine and its reference.
struct Study {
  static constexpr int context = 40;
  static constexpr int width = 39;

  explicit Study(int batch_size = 1, Precision precision = Precision::f32)
      : engine(open(folder.path(), {.batch_size = batch_size,
                                    .context = context,
                                    .threads = std::min(batch_size, 2),
                                    .precision = precision})) {}

  Scores score(ScoreRequest request) {
    Result<Scores> scores = engine.score(std::move(request));
    if (!scores) FAIL(scores.error().message);
    return *std::move(scores);
  }

  /// Holds each token's states to the reference's, in the first window that holds the token.
  void check_states(const Scores& scores, const std::vector<int>& layers,
                    int stride = context / 2) const {
    const int size = static_cast<int>(scores.tokens.size());
    REQUIRE(scores.hidden.size() == layers.size());
    for (int start = 0, token = 0; token < size; start += stride) {
      const int end = std::min(start + context, size);
      const auto expected =
          reference.hidden_states({scores.tokens.begin() + start, scores.tokens.begin() + end});
      for (std::size_t i = 0; i < layers.size(); ++i) {
        REQUIRE(std::ssize(scores.hidden[i]) == size * width);
        double error = 0;
        for (int at = token * width; at < end * width; ++at) {
          const double value = expected[layers[i]][at - start * width];
          error += std::abs(scores.hidden[i][at] - value) > 1e-4 * (1 + std::abs(value)) ||
                   std::isnan(scores.hidden[i][at]);
        }
        CAPTURE(start, layers[i]);
        REQUIRE(error == 0);
      }
      token = end;
    }
  }

  ModelFolder folder{{.layers = 3}};
  Reference reference{folder.path()};
  Engine engine;
};

std::vector<std::string> words_of(const Scores& scores) {
  std::vector<std::string> words;
  for (const Word& word : scores.words) words.push_back(scores.text.substr(word.offset, word.size));
  return words;
}

double total_bits(const Scores& scores) {
  return std::accumulate(scores.words.begin(), scores.words.end(), 0.0,
                         [](double sum, const Word& word) { return sum + word.surprisal_bits; });
}

TEST_CASE("a token's entropy is that of the distribution that it was drawn from", "[device]") {
  Study study;
  const std::vector<Token> tokens = random_tokens(30, 1);
  const Logits logits = study.reference.logits(tokens);
  // The correction makes the host compute it, and not the back end.
  const bool corrects = GENERATE(false, true);
  const Scores scores =
      study.score({.tokens = tokens, .word_boundary_correction = corrects, .entropy = true});
  REQUIRE(scores.entropies.size() == tokens.size());
  CHECK(std::isnan(scores.entropies[0]));
  for (std::size_t i = 1; i < tokens.size(); ++i) {
    CHECK_THAT(scores.entropies[i], WithinAbs(entropy_of(logits[i - 1]), 1e-4));
  }
}

TEST_CASE("a context has hidden states, but no entropies", "[device]") {
  Study study;
  const Scores scores = study.score({.text = " end",
                                     .bos = true,
                                     .context = std::string(50, '~'),
                                     .entropy = true,
                                     .hidden_layers = {-1, 0}});
  study.check_states(scores, {3, 0});
  for (std::size_t i = 0; i < scores.tokens.size(); ++i) {
    CHECK(std::isnan(scores.entropies[i]) == (i <= 50));
  }
}

TEST_CASE("hidden states come from the first window that holds a token", "[device]") {
  Study study(3);
  const auto [size, stride] = GENERATE(std::pair(1, 20), std::pair(40, 20), std::pair(41, 40),
                                       std::pair(80, 40), std::pair(67, 13));
  CAPTURE(size, stride);
  ScoreRequest request{.tokens = random_tokens(size, 2), .stride = stride};
  request.word_boundary_correction = GENERATE(false, true);
  const Scores plain = study.score(request);
  request.hidden_layers = {2, 0, 3, 1, -2};
  const Scores scores = study.score(request);
  study.check_states(scores, {2, 0, 3, 1, 2}, stride);
  CHECK(same_numbers(scores.logprobs, plain.logprobs));
  CHECK(scores.scored == plain.scored);
}

TEST_CASE("a cached prefix leaves no hole in the hidden states", "[device]") {
  Study study;
  const std::vector<Token> tokens = random_tokens(38, 3);
  generate(study.engine, {.max_tokens = 1, .tokens = tokens});
  study.check_states(study.score({.tokens = tokens, .hidden_layers = {1, 3}}), {1, 3});
}

TEST_CASE("rows that skip the later layers never reach the prefix cache", "[device]") {
  Study study(2);
  const int layer = GENERATE(0, 1, 2, 3);
  const std::vector<Token> tokens = random_tokens(60, 4);
  const Scores scores =
      study.score({.tokens = tokens, .hidden_layers = {layer}, .logprobs = false});
  study.check_states(scores, {layer});
  CHECK(scores.scored == 0);

  const Request request{
      .max_tokens = 1, .tokens = {tokens.begin(), tokens.begin() + 36}, .logprobs = 0};
  const Completion next = generate(study.engine, request);
  CHECK(next.last.reused_tokens == (layer == 3 ? 32 : 0));
}

TEST_CASE("early layers alone spend no time in the head, and none in later layers") {
  Study study;
  study.score({.tokens = random_tokens(30, 5), .hidden_layers = {0}, .logprobs = false});
  for (const StageTime& stage : study.engine.profile()) {
    const std::string_view name = stage.stage;
    if (name == "head" || name == "attention") CHECK(stage.time.count() == 0);
  }
}

TEST_CASE("requests for states share batches with others, and step does not allocate", "[device]") {
  Study study(4);
  const std::vector<Token> tokens = random_tokens(50, 6);
  const Request story{
      .max_tokens = 4, .temperature = 0, .tokens = {tokens.begin(), tokens.begin() + 20}};
  const RequestId shallow =
      *study.engine.submit_score({.tokens = tokens, .hidden_layers = {1}, .logprobs = false});
  const RequestId deep =
      *study.engine.submit_score({.tokens = tokens, .entropy = true, .hidden_layers = {3}});
  const RequestId written = *study.engine.submit(story);
  Completions completions;
  {
    const HeapWatch watch;
    while (!study.engine.idle()) {
      const std::span<const Event> events = study.engine.step();
      const Unwatched gathering;
      gather(events, completions);
    }
    CHECK(HeapWatch::allocations() == 0);
  }
  study.check_states(*completions[{shallow, 0}].scores, {1});
  study.check_states(*completions[{deep, 0}].scores, {3});
  Study fresh;
  CHECK(completions[{written, 0}].tokens == generate(fresh.engine, story).tokens);
}

TEST_CASE("a request for states may be paused or cancelled in the middle of a batch") {
  Study study;
  const std::vector<Token> tokens = random_tokens(70, 7);
  for (int steps = 1; steps < 200; steps += 22) {
    const ScoreRequest request{
        .tokens = tokens, .hidden_layers = {1, 2}, .logprobs = steps % 3 == 0};
    const RequestId cancelled = *study.engine.submit_score(request);
    const RequestId paused = *study.engine.submit_score(request);
    Completions completions;
    for (int i = 0; i < 2 * steps; ++i) {
      if (i == steps) study.engine.cancel(cancelled);
      gather(study.engine.step({}), completions);
    }
    REQUIRE(study.engine.submit({.max_tokens = 1, .priority = 1}));
    while (!study.engine.idle()) gather(study.engine.step(), completions);
    study.check_states(*completions[{paused, 0}].scores, {1, 2});
  }
}

TEST_CASE("entropies and hidden states have the same bits on every CPU") {
  const Precision precision = GENERATE(Precision::int8, Precision::f32);
  const ScoreRequest request{
      .tokens = random_tokens(30, 8), .entropy = true, .hidden_layers = {1, 3}};
  const Scores expected = Study(2, precision).score(request);
  for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
    const ForcedIsa isa(kernels->name);
    const Scores scores = Study(1, precision).score(request);
    CHECK(same_numbers(scores.entropies, expected.entropies));
    CHECK(scores.hidden == expected.hidden);
  }
}

TEST_CASE("hidden states count in what waiting requests hold") {
  Study study;
  const std::uint64_t token_bytes = 4 * Study::width * sizeof(float);
  ScoreRequest request{.tokens =
                           random_tokens(int(study.engine.plan().queue_bytes / token_bytes), 9)};
  REQUIRE(study.engine.submit_score(request));
  REQUIRE(study.engine.submit_score(request));
  request.hidden_layers = {0, 1, 2, 3};
  const Result<RequestId> refused = study.engine.submit_score(request);
  REQUIRE_FALSE(refused);
  CHECK(refused.error().code == ErrorCode::busy);
}

TEST_CASE("states that the model or the machine cannot give are refused") {
  Study study;
  for (const int layer : {4, -5}) {
    CHECK_THAT(study.engine.score({.text = "a", .hidden_layers = {layer}}).error().message,
               ContainsSubstring("from -4 to 3"));
  }
  const ScoreRequest terabytes{.tokens = std::vector<Token>(300'000),
                               .hidden_layers = std::vector<int>(100'000)};
  CHECK_THAT(study.engine.score(terabytes).error().message, ContainsSubstring("split the text"));
}

TEST_CASE("punctuation stands apart from its word on request, and the parts add up") {
  Study study;
  ScoreRequest request{.text = "“Go,” I'd say — (3.5) fell.", .bos = true, .words = true};
  request.word_boundary_correction = GENERATE(false, true);
  const Scores whole = study.score(request);
  request.split_punctuation = true;
  const Scores split = study.score(request);
  CHECK(words_of(split) ==
        std::vector<std::string>{"“", "Go", ",”", "I'd", "say", "—", "(", "3.5", ")", "fell", "."});
  CHECK_THAT(total_bits(split), WithinAbs(total_bits(whole), 1e-9));
  if (request.word_boundary_correction) return;
  CHECK(split.words.back().surprisal_bits == -split.logprobs.back() / std::numbers::ln2);
}

TEST_CASE("listed words are scored as the text that they make up, and each gets its own score") {
  Study study;
  const Scores text = study.score({.text = " the old man sat.", .context = "Then", .words = true});
  ScoreRequest request{.context = "Then", .word_list = {"the old", "", "man", "sat."}};
  const Scores listed = study.score(request);
  CHECK(listed.tokens == text.tokens);
  REQUIRE(words_of(listed) == request.word_list);
  CHECK_THAT(listed.words[0].surprisal_bits,
             WithinAbs(text.words[1].surprisal_bits + text.words[2].surprisal_bits, 1e-9));
  CHECK(std::isnan(listed.words[1].surprisal_bits));
  CHECK(listed.words[3].surprisal_bits == text.words[4].surprisal_bits);

  request.split_punctuation = true;
  request.word_separator = "|";
  const Scores split = study.score(request);
  CHECK(split.text == "Then|the old|man|sat.");
  CHECK(words_of(split) == std::vector<std::string>{"the old", "", "man", "sat", "."});
  CHECK(split.list_indices == std::vector<std::size_t>{0, 1, 2, 3, 3});

  request.text = "too";
  CHECK_THAT(study.engine.score(request).error().message, ContainsSubstring("`word_list`"));
}

}  // namespace
}  // namespace gpt2::test
