// Greedy continuations of GPT-2 124M that others have published: transformers' tests, and picoGPT.
#include "cpu/backend.hpp"
#include "kernels/numbers.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

TEST_CASE("GPT-2 at f32 continues 'The dog' as published", "[real][device]") {
  Engine engine = open(real_model("gpt2"), {.context = 32, .precision = Precision::f32});
  CHECK(generate(engine, {.prompt = "The dog", .max_tokens = 18, .temperature = 0}).tokens ==
        std::vector<Token>{373, 1043, 287, 257, 2214, 1474, 262, 16246, 286, 2688, 290, 2688, 27262,
                           13, 198, 198, 464, 3290});
}

TEST_CASE("GPT-2 keeps to the KL gates on a short text, read whole and then token by token",
          "[real][device]") {
  const auto model = real_model("gpt2");
  Result<Engine> cpu = Engine::open(model, {.context = 64, .precision = Precision::f32});
  REQUIRE(cpu);
  // Moby-Dick.
  const std::vector<Token> tokens = *cpu->tokenizer().encode(
      "Call me Ishmael. Some years ago, never mind how long precisely, having little or no money "
      "in my purse, and nothing particular to interest me on shore, I thought I would sail about");
  const Logits exact = logits_of(*cpu, tokens);

  const auto [precision, gate] =
      GENERATE(std::pair{Precision::f16, 1e-4}, std::pair{Precision::int8, 3e-3});
  Engine engine = open(model, {.context = 64, .precision = precision});
  const std::vector<Token> start(tokens.begin(), tokens.begin() + 33);
  Logits rounded = logits_of(engine, {start.begin(), start.end() - 1});
  const auto follow_text = [&](std::span<const Token> in_view, std::span<float> logits) {
    rounded.emplace_back(logits.begin(), logits.end());
    logits[tokens.at(in_view.size())] = INFINITY;
  };
  generate(engine, {.max_tokens = 3, .tokens = start, .on_logits = follow_text});
  REQUIRE(rounded.size() == 35);

  double kl = 0;
  for (std::size_t i = 0; i < rounded.size(); ++i) kl += kl_divergence(exact[i], rounded[i]);
  CAPTURE(precision);
  CHECK(kl / double(rounded.size()) <= gate);
}

TEST_CASE("GPT-2 at f32 gives the published continuations", "[real]") {
  Engine engine = open(real_model("gpt2"), {.precision = Precision::f32});
  const auto greedy = [&](const char* prompt, int tokens) {
    return generate(engine, {.prompt = prompt, .max_tokens = tokens, .temperature = 0});
  };
  CHECK(greedy("Hello, my dog is a little", 13).text ==
        " bit of a mess. I'm not sure if he's going");
  CHECK(greedy("Today, I", 13).text == "'m going to be doing a lot of research on this. I");
  CHECK(greedy("Alan Turing theorized that computers would one day become", 8).text ==
        " the most powerful machines on the planet.");
}

TEST_CASE("GPT-2's logits have the same bits on every instruction set", "[real]") {
  const auto model = real_model("gpt2");
  const auto precision = GENERATE(Precision::int8, Precision::f16, Precision::f32);
  Logits first;
  for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
    const ForcedIsa isa(kernels->name);
    Engine engine = open(model, {.context = 32, .precision = precision});
    const Logits logits = logits_of(engine, random_tokens(18, 1, 50257));
    if (first.empty()) first = logits;
    const bool same = logits == first;  // Too long to print.
    CAPTURE(kernels->name, precision);
    CHECK(same);
  }
}

}  // namespace
}  // namespace gpt2::test
