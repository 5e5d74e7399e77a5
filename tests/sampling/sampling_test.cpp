#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/units.hpp"
#include "cpu/backend.hpp"
#include "kernels/numbers.hpp"
#include "sampling/distribution.hpp"
#include "sampling/fixtures.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float nan = std::numeric_limits<float>::quiet_NaN();

/// Gives the same logits after any text. Those beyond `tokens` are of rows that stand for no text.
Engine constant_model(const std::vector<float>& logits, int batch_size = 1, int tokens = 300) {
  const int rows = static_cast<int>(logits.size());
  TinyModel model{.layers = 1, .heads = 1, .width = 4, .vocabulary = tokens, .untied_head = true};
  model.config["vocab_size"] = std::to_string(rows);
  model.edit = [&](TinyTensor& tensor) {
    if (tensor.name == "ln_f.weight") tensor.values = {0, 0, 0, 0};
    if (tensor.name == "ln_f.bias") tensor.values = {1, 0, 0, 0};
    if (tensor.name != "lm_head.weight" && tensor.name != "wte.weight") return;
    tensor.shape[0] = rows;
    tensor.values.resize(4 * logits.size());
    for (std::size_t row = 0; row < logits.size(); ++row) tensor.values[4 * row] = logits[row];
  };
  return open(ModelFolder(model).path(),
              {.batch_size = batch_size, .threads = 1, .precision = Precision::f32});
}

struct Recording {
  struct Case {
    Request request;
    std::vector<float> probabilities;
  };

  Recording() {
    std::istringstream file = fixture("sampling.txt");
    logits = read_numbers(file);
    for (std::vector<float> row; !(row = read_numbers(file)).empty();) {
      Request request{.max_tokens = 1,
                      .seed = 1,
                      .temperature = row[0],
                      .top_k = int(row[1]),
                      .top_p = row[2],
                      .ignore_eos = true,
                      .tokens = {7, 8, 9, 7, 10, 11, 7, 8, 12, 7, 8},
                      .min_p = row[3],
                      .repetition_penalty = row[4],
                      .no_repeat_ngram = int(row[5]),
                      .min_tokens = int(row[6])};
      if (row[7] > 0) request.logit_bias = {{7, 1.5F}, {10, -infinity}, {11, -0.75F}, {40, 3}};
      cases.push_back({request, read_numbers(file)});
    }
    REQUIRE(cases.size() == 19);
  }

  std::vector<float> logits;
  std::vector<Case> cases;
};

/// Each token's unscaled probability.
std::vector<float> weights_of(const kernels::Kernels& kernels, std::vector<float> logits,
                              const Request& request) {
  const std::size_t size = logits.size();
  logits.resize(round_up<std::size_t>(size, kernels::lanes), nan);
  Arena arena(MiB(1));
  sampling::Distribution distribution(kernels, int(size), arena);
  distribution.assign(std::span(logits).first(size), request);
  const auto tokens = distribution.tokens();
  const auto weights = distribution.weights();
  std::vector<float> all(size);
  for (std::size_t i = 0; i < weights.size(); ++i) all[tokens.empty() ? i : tokens[i]] = weights[i];
  return all;
}

std::vector<int> count_draws(Engine& engine, const Request& request) {
  std::vector<int> counts(engine.plan().model.vocabulary);
  for (const Event& event : engine.stream(request)) ++counts.at(event.token.value());
  return counts;
}

/// Pearson's statistic as a standard normal deviate, by Wilson and Hilferty's approximation.
double chi_square_deviate(const std::vector<int>& counts, const std::vector<float>& probabilities) {
  const double draws = std::accumulate(counts.begin(), counts.end(), 0);
  double statistic = 0;
  double freedom = -1;
  double seen = 0;
  double expected = 0;
  for (std::size_t token = 0; token < counts.size(); ++token) {
    if (probabilities[token] == 0 && counts[token] > 0) return infinity;
    seen += counts[token];
    expected += draws * probabilities[token];
    if (expected < 5) continue;  // Rare tokens are pooled.
    statistic += (seen - expected) * (seen - expected) / expected;
    ++freedom;
    seen = expected = 0;
  }
  if (freedom == 0) return 0;
  const double variance = 2 / (9 * freedom);
  return (std::cbrt(statistic / freedom) - 1 + variance) / std::sqrt(variance);
}

TEST_CASE("each sampling control, and all together, give transformers' probabilities") {
  const Recording recording;
  Engine engine = constant_model(recording.logits);
  for (std::size_t number = 0; number < recording.cases.size(); ++number) {
    auto [request, probabilities] = recording.cases[number];
    std::vector<float> logits;
    request.on_logits = [&](std::span<const Token>, std::span<float> penalised) {
      logits.assign(penalised.begin(), penalised.end());
    };
    generate(engine, request);

    const std::vector<float> weights = weights_of(kernels::portable::table, logits, request);
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    for (std::size_t token = 0; token < weights.size(); ++token) {
      CAPTURE(number, token);
      const double expected = probabilities.at(token);
      REQUIRE_THAT(weights[token] / total, WithinAbs(expected, expected * 0.002));
    }
    for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
      CHECK(weights_of(*kernels, logits, request) == weights);
    }
  }
}

TEST_CASE("draws follow transformers' probabilities, by a chi-square test") {
  const Recording recording;
  Engine engine = constant_model(recording.logits, 8);
  for (const int number : {0, 3, 7, 16, 17, 18}) {
    CAPTURE(number);
    auto [request, probabilities] = recording.cases[number];
    request.samples = 4000;
    CHECK(chi_square_deviate(count_draws(engine, request), probabilities) < 3.5);
  }

  // Along one text, as well as across samples. The test can tell a temperature 10% too high.
  Request text{.max_tokens = 8000, .seed = 2, .temperature = 1, .top_k = 0, .ignore_eos = true};
  CHECK(chi_square_deviate(count_draws(engine, text), recording.cases[0].probabilities) < 3.5);
  text.temperature = 1.1F;
  CHECK(chi_square_deviate(count_draws(engine, text), recording.cases[0].probabilities) > 3.5);
}

TEST_CASE("top-p over GPT-2's number of tokens keeps those that sorting them would") {
  std::vector<float> logits;
  for (const Token bits : random_tokens(50257, 1, 4096)) logits.push_back(-100 - float(bits) / 256);
  std::vector<Token> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](Token token) { return logits[token]; });
  double total = 0;
  for (const float logit : logits) total += std::exp(logit + 100.0);

  const Request request{.temperature = 1, .top_k = 0, .top_p = 0.9F};
  const std::vector<float> weights = weights_of(cpu::choose_kernels(), logits, request);
  const auto is_kept = [&](Token token) { return weights[token] > 0; };
  REQUIRE(std::ranges::is_partitioned(order, is_kept));
  double kept = 0;
  for (const Token token : order) kept += is_kept(token) ? std::exp(logits[token] + 100.0) : 0;
  CHECK_THAT(kept / total, WithinAbs(0.9, 1e-4));
}

TEST_CASE("greedy takes the lower of two tied tokens", "[device]") {
  std::vector<float> logits(300, -1);
  logits[290] = logits[33] = 0;
  Engine engine = constant_model(logits);
  CHECK(generate(engine, {.max_tokens = 1, .temperature = 0}).tokens == std::vector{33});
}

TEST_CASE("the likeliest tokens are those that sorting finds, however they lie", "[device]") {
  constexpr int size = 5000;
  const int pattern = GENERATE(0, 1, 2, 3);
  std::vector<float> logits = random_floats(size, 1, 30);
  for (int token = 0; token < size; ++token) {
    if (pattern == 1)
      logits[token] = std::round(logits[token] / 8);              // Ties, and zeros of both signs.
    if (pattern == 2) logits[token] = float(-(token % 256)) / 4;  // The best lie in a few stripes.
    if (pattern == 3) logits[token] = -100;
  }
  std::vector<Token> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](Token token) { return logits[token]; });
  double total = 0;
  for (const float logit : logits) total += std::exp(double{logit});

  Engine engine = constant_model(logits, 1, size);
  for (const int count : {1, 40, 128, 129}) {
    CAPTURE(pattern, count);
    const Request request{.max_tokens = 1, .temperature = 0, .ignore_eos = true, .logprobs = count};
    Stream stream = engine.stream(request);
    const std::span<const TokenLogprob> top = stream.begin()->top_logprobs;
    REQUIRE(std::ssize(top) == count);
    for (int i = 0; i < count; ++i) {
      REQUIRE(top[i].token == order[i]);
      REQUIRE(std::abs(top[i].logprob - (logits[order[i]] - std::log(total))) < 1e-4);
    }
  }
}

TEST_CASE("a repetition penalty makes a seen token less likely, though all logits are negative",
          "[device]") {
  std::vector<float> logits(300, -120);
  logits[5] = -100;
  logits[6] = -101;
  logits[7] = -102;
  Engine engine = constant_model(logits);
  // A token pays once, however often it was seen.
  const Request request{.max_tokens = 6, .temperature = 0, .repetition_penalty = 1.1F};
  CHECK(generate(engine, request).tokens == std::vector{5, 6, 7, 5, 5, 5});
}

TEST_CASE("the end of the text waits for min_tokens", "[device]") {
  std::vector<float> logits(300, -50);
  logits[299] = 0;
  Engine engine = constant_model(logits);
  for (const int least : {0, 1, 5}) {
    const Completion completion = generate(engine, {.seed = 1, .min_tokens = least});
    CHECK(std::ssize(completion.tokens) == least);
    CHECK(completion.last.finish == Finish::eos);
  }
}

TEST_CASE("rows that pad a vocabulary are never sampled, however likely", "[device]") {
  std::vector<float> logits(300, -50);
  logits.resize(320, 0);
  Engine engine = constant_model(logits);
  for (const int top_k : {0, 1, 40}) {
    const Completion completion = generate(engine, {.seed = 1, .top_k = top_k, .ignore_eos = true});
    REQUIRE(completion.tokens.size() == 128);
    CHECK(std::ranges::max(completion.tokens) < 300);
  }
}

TEST_CASE("controls that leave no token give an error", "[device]") {
  for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
    const ForcedIsa isa(kernels->name);
    Engine engine = constant_model(std::vector<float>(300));
    for (Request request : {Request{},
                            {.temperature = 0},
                            {.top_k = 0},
                            {.top_k = 280},
                            {.top_k = 0, .top_p = 0.5F},
                            {.min_p = 0.5F}}) {
      for (Token token = 0; token < 300; ++token) request.logit_bias.push_back({token, -infinity});
      const Completion completion = generate(engine, request);
      REQUIRE(completion.error);
      CHECK_THAT(completion.error->message, ContainsSubstring("no next token"));
    }
  }
}

TEST_CASE("on_logits sees the text, forces a token with infinity and rules one out with NaN",
          "[device]") {
  std::vector<float> logits(300, -50);
  logits[5] = 0;
  logits[6] = -20;
  Engine engine = constant_model(logits);
  std::vector<Token> seen;
  const auto rule = [&](std::span<const Token> in_view, std::span<float> next) {
    seen.assign(in_view.begin(), in_view.end());
    if (in_view.size() == 1) next[9] = infinity;
    if (in_view.size() == 2) next[5] = nan;
  };
  const Request request{.max_tokens = 3, .seed = 1, .tokens = {1}, .on_logits = rule};
  CHECK(generate(engine, request).tokens == std::vector{9, 6, 5});
  CHECK(seen == std::vector{1, 9, 6});
}

TEST_CASE("a value out of range is refused with the range") {
  Engine engine = constant_model(std::vector<float>(300));
  const auto refuses = [&](const Request& request, const std::string& message) {
    const Result<RequestId> id = engine.submit(request);
    REQUIRE_FALSE(id);
    CHECK(id.error().code == ErrorCode::invalid_input);
    CHECK_THAT(id.error().message, ContainsSubstring(message));
  };
  for (const float bad : {-0.5F, 1001.F, nan, infinity}) {
    refuses({.temperature = bad}, "from 0 (greedy) to 1000");
    refuses({.top_p = bad}, "above 0 and at most 1");
    refuses({.min_p = bad}, "from 0 (off) to 1");
    refuses({.repetition_penalty = bad}, "from 0.01 to 100");
  }
  refuses({.top_p = 0}, "top_p is 0, but must be above 0");
  refuses({.top_k = -1}, "top_k is -1, but must be 0 (off) or more");
  refuses({.no_repeat_ngram = -1}, "no_repeat_ngram is -1, but must be 0 (off) or more");
  refuses({.max_tokens = -1}, "max_tokens is -1, but must be 0 or more");
  refuses({.min_tokens = -1}, "from 0 to max_tokens, 128");
  refuses({.min_tokens = 129}, "from 0 to max_tokens, 128");
  refuses({.samples = 0}, "samples is 0, but must be 1 or more");
  refuses({.samples = 17, .distinct = true}, "at most 16");
  refuses({.keep = -1}, "from 0 to 79");
  refuses({.keep = 80}, "from 0 to 79");
  refuses({.logprobs = -1}, "from 0 to 256");
  refuses({.logprobs = 257}, "from 0 to 256");
  refuses({.tokens = {-1}}, "0 to 299");
  refuses({.logit_bias = {{300, 1}}}, "0 to 299");
  refuses({.logit_bias = {{1, nan}}}, "from minus infinity to 1000000");
  refuses({.logit_bias = {{1, infinity}}}, "from minus infinity to 1000000");
  refuses({.logit_bias = std::vector<TokenBias>(301)}, "at most 300");
  refuses({.stop = {""}}, "from 1 to 256 bytes");
  refuses({.stop = {std::string(257, 'x')}}, "from 1 to 256 bytes");
  refuses({.stop = std::vector<std::string>(65, "x")}, "at most 64");
  refuses({.stop = {"\xC3"}}, "not valid UTF-8");
  refuses({.ban = {"\xC3"}}, "not valid UTF-8");
  refuses({.ban = {" "}}, "from 1 to 64");
  refuses({.ban = {std::string(65, 'x')}}, "from 1 to 64");
  refuses({.ban = std::vector<std::string>(4097, "x")}, "4096");
  refuses({.prompt = "a", .tokens = {1}}, "both text and tokens");
  CHECK(engine.idle());
}

}  // namespace
}  // namespace gpt2::test
