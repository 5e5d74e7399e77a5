#include <cmath>
#include <set>

#include "reference/reference.hpp"
#include "sampling/puppet.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

/// By the plain reference model.
double whole_logprob(const Reference& reference, std::vector<Token> text,
                     std::span<const Token> choice) {
  double logprob = 0;
  for (const Token token : choice) {
    const std::vector<float> logits = reference.logits(text).back();
    double total = 0;
    for (const float logit : logits) total += std::exp(double{logit});
    logprob += logits[token] - std::log(total);
    text.push_back(token);
  }
  return logprob;
}

TEST_CASE(
    "the last event gives each choice's whole log-probability, and the likeliest wins when greedy",
    "[device]") {
  Puppet puppet({.precision = Precision::f32});
  const Reference reference(puppet.folder.path());
  const Request request{
      .temperature = 0,
      .tokens = random_tokens(GENERATE(3, 16, 31), 1),
      .choices = {" a", " attack now", "é€", " flee, and do not ever come back here again", " t"}};
  std::string text;
  for (const Event& event : puppet.engine.stream(request)) {
    text += event.text;
    REQUIRE(event.choice.has_value() == event.finish.has_value());
    if (!event.choice) continue;
    CHECK(event.finish == Finish::stop);
    CHECK(text == request.choices.at(*event.choice));
    REQUIRE(event.choice_logprobs.size() == request.choices.size());
    for (std::size_t i = 0; i < request.choices.size(); ++i) {
      const auto tokens = *puppet.engine.tokenizer().encode(request.choices[i]);
      CHECK_THAT(event.choice_logprobs[i],
                 WithinAbs(whole_logprob(reference, request.tokens, tokens), 2e-3));
      CHECK(event.choice_logprobs[i] <= event.choice_logprobs[*event.choice]);
    }
  }
  CHECK_FALSE(text.empty());
}

TEST_CASE("choices are drawn by their whole probability at the temperature, whatever the top-k") {
  Puppet puppet({.batch_size = 4, .precision = Precision::f32});
  const Reference reference(puppet.folder.path());
  const Request request{.seed = 1,
                        .temperature = 12,
                        .top_k = 1,
                        .samples = 4000,
                        .tokens = {1, 2},
                        .choices = {"a", "a b", "x y z"}};
  std::vector<double> weights;
  double total = 0;
  for (const std::string& choice : request.choices) {
    const auto tokens = *puppet.engine.tokenizer().encode(choice);
    total += weights.emplace_back(std::exp(whole_logprob(reference, request.tokens, tokens) / 12));
  }
  std::map<std::string, int> counts;
  for (const Completion& sample : puppet.samples(request)) ++counts[sample.text];
  REQUIRE(counts.size() == 3);
  for (std::size_t i = 0; i < weights.size(); ++i) {
    CHECK_THAT(counts[request.choices[i]] / 4000.0, WithinAbs(weights[i] / total, 0.025));
  }
}

TEST_CASE("a choice that was only scored never reaches the prefix cache") {
  Puppet puppet;
  const std::string long_choice(60, '#');
  REQUIRE(generate(puppet.engine, {.temperature = 0, .tokens = {1}, .choices = {long_choice, "a"}})
              .text == "a");
  std::vector<Token> tokens = *puppet.engine.tokenizer().encode(long_choice);
  tokens.insert(tokens.begin(), 1);
  CHECK(generate(puppet.engine, {.max_tokens = 1, .tokens = tokens}).last.reused_tokens == 0);
}

TEST_CASE("distinct samples take different choices") {
  Puppet puppet;
  std::set<std::string> texts;
  for (const Completion& sample :
       puppet.samples({.samples = 3, .distinct = true, .choices = {"a", "b c", "d e f"}})) {
    texts.insert(sample.text);
  }
  CHECK(texts.size() == 3);
}

TEST_CASE("choices that could not come whole are refused by name") {
  Puppet puppet;
  const auto message = [&](Request request) {
    return puppet.engine.submit(std::move(request)).error().message;
  };
  CHECK_THAT(message({.choices = {"a", ""}}), ContainsSubstring("choice 1 is empty"));
  CHECK_THAT(message({.choices = {"\xFF"}}), ContainsSubstring("not valid UTF-8"));
  CHECK_THAT(message({.max_tokens = 2, .choices = {"1234"}}), ContainsSubstring("has 4 tokens"));
  CHECK_THAT(message({.stop = {"\n"}, .choices = {"a\n"}}), ContainsSubstring("stop string"));
  CHECK_THAT(message({.ban = {"cat"}, .choices = {"a cat"}}), ContainsSubstring("banned word"));
  CHECK_THAT(message({.heal = true, .choices = {"a"}}), ContainsSubstring("`heal`"));
  CHECK_THAT(message({.samples = 2, .distinct = true, .choices = {"a"}}),
             ContainsSubstring("distinct"));
  CHECK(generate(puppet.engine, {.stop = {"\n"}, .choices = {"a b"}}).text == "a b");
}

}  // namespace
}  // namespace gpt2::test
