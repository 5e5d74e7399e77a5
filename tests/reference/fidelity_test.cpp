// The fidelity gates without Python, on as few windows as give a steady figure. `./run fidelity` is
// the full check.
#include <algorithm>
#include <cmath>
#include <functional>
#include <span>
#include <vector>

#include "gpt2/gpt2.hpp"
#include "kernels/numbers.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::WithinRel;
using LogitRow = std::span<const float>;
using LogitsVisitor = std::function<void(std::size_t position, LogitRow)>;

constexpr std::size_t window = 1024;
constexpr std::size_t tested_positions = 2 * window;
/// At int8 the perplexity of one window moves by up to 1%, so it takes all 16 that define the gate.
constexpr std::size_t gate_positions = 16 * window;

struct Gate {
  Precision precision;
  double least_same_top;
  double most_kl;
  std::size_t length;
  double perplexity;
  double most_perplexity_change;
};

template <class T>
T require(Result<T> result) {
  INFO(result.error().message);
  REQUIRE(result);
  return *std::move(result);
}

/// The perplexity of the text's first windows. `visit` sees the logits of the first two.
double score_windows(const std::filesystem::path& model, Precision precision,
                     const std::string& text, std::size_t length, const LogitsVisitor& visit) {
  Engine engine = require(Engine::open(model, {.precision = precision}));
  const std::vector<Token> tokens = require(engine.tokenizer().encode(text));
  REQUIRE(tokens.size() >= length);

  double logprob = 0;
  double scored = 0;
  for (std::size_t start = 0; start < length; start += window) {
    ScoreRequest request{.tokens = {&tokens[start], &tokens[start] + window}};
    if (start < tested_positions) {
      request.on_logits = [&](std::size_t offset, LogitRow logits) {
        visit(start + offset, logits);
      };
    }
    const Scores scores = require(engine.score(request));
    logprob += scores.logprob;
    scored += static_cast<double>(scores.scored);
  }
  return std::exp(-logprob / scored);
}

std::ptrdiff_t top_token(LogitRow logits) {
  return std::ranges::max_element(logits) - logits.begin();
}

/// The perplexities are transformers', as `./run fidelity --windows N` prints them.
void check_fidelity(const char* name, double perplexity_of_2, double perplexity_of_16) {
  const std::filesystem::path model = real_model(name);
  const std::string text = read_file(shared_data("text/wiki.test.raw"));

  std::vector<std::vector<float>> exact(tested_positions);
  const auto keep = [&](std::size_t position, LogitRow logits) {
    exact.at(position).assign(logits.begin(), logits.end());
  };
  CHECK_THAT(score_windows(model, Precision::f32, text, tested_positions, keep),
             WithinRel(perplexity_of_2, 0.0001));
  REQUIRE(std::ranges::count(exact, std::vector<float>{}) == 0);

  for (const Gate& gate :
       {Gate{Precision::f16, 0.99, 1e-4, tested_positions, perplexity_of_2, 0.001},
        Gate{Precision::int8, 0.96, 0.003, gate_positions, perplexity_of_16, 0.005}}) {
    INFO((gate.precision == Precision::f16 ? "f16" : "int8"));
    double same_top = 0;
    double kl = 0;
    const auto compare = [&](std::size_t position, LogitRow logits) {
      same_top += top_token(logits) == top_token(exact.at(position)) ? 1 : 0;
      kl += kl_divergence(exact.at(position), logits);
    };
    CHECK_THAT(score_windows(model, gate.precision, text, gate.length, compare),
               WithinRel(gate.perplexity, gate.most_perplexity_change));
    CHECK(same_top / tested_positions >= gate.least_same_top);
    CHECK(kl / tested_positions <= gate.most_kl);
  }
}

TEST_CASE("GPT-2 keeps to the fidelity gates at each precision", "[real]") {
  check_fidelity("gpt2", 23.0747, 29.8341);
}

TEST_CASE("DistilGPT2 keeps to the fidelity gates at each precision", "[real]") {
  check_fidelity("distilgpt2", 35.1761, 45.0180);
}

}  // namespace
}  // namespace gpt2::test
