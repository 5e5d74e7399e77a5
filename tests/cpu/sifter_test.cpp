// The candidates of a head that is read by half, against those of all its logits.
#include "cpu/sifter.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <random>
#include <utility>
#include <vector>

#include "kernels/layer.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

constexpr int sifted_width = 140;
constexpr int sifted_tokens = 6000;

/// A row with a random mix of controls, and what they point to.
struct ControlledRow {
  explicit ControlledRow(std::mt19937& random) {
    const auto one_in = [&](unsigned count) { return random() % count == 0; };
    const auto token = [&] { return Token(random() % sifted_tokens); };
    std::ranges::generate(seen, token);
    for (int i = one_in(2) ? 300 : 0; i > 0; --i) {
      bias.push_back({token(), one_in(9) ? model::never : float(random() % 41) - 25});
    }
    mask.resize(one_in(3) ? sifted_tokens / 32 - random() % 100 : 0);
    const unsigned sparseness = one_in(2) ? 1 : 60;
    for (std::uint32_t& word : mask) word = one_in(sparseness) ? std::uint32_t(random()) : 0;
    constexpr std::array penalties = {1.F, 0.1F, 1.5F};
    row = {.want = model::Want::candidates,
           .top = one_in(2) ? 1 : 1 + int(random() % 40),
           .tokens = sifted_tokens - int(random() % 50),
           .controls = {.bias = bias,
                        .seen = seen,
                        .repetition_penalty = penalties[random() % 3],
                        .no_repeat_ngram = int(random() % 2),
                        .excluded = std::span(seen).first(random() % 2 * 200),
                        .mask = mask}};
  }

  std::vector<Token> seen = std::vector<Token>(400);
  std::vector<TokenBias> bias;
  std::vector<std::uint32_t> mask;
  model::Row row;
};

std::vector<std::pair<float, Token>> candidates_of(const Kernels& kernels, const model::Row& row,
                                                   const std::vector<float>& all, int index) {
  std::vector<float> logits(round_up(sifted_tokens, kernels::lanes));
  std::copy_n(all.begin() + index * sifted_tokens, sifted_tokens, logits.begin());
  std::vector<float> scratch(row.controls.seen.size());
  std::vector<model::Candidate> room(model::max_top);
  std::vector<std::pair<float, Token>> best;
  for (const auto [logit, token] :
       select_candidates(kernels, row, std::span(logits).first(sifted_tokens), scratch, room)
           .best) {
    best.emplace_back(logit, token);
  }
  return best;
}

TEST_CASE("sifting skips most logits but no candidate, under any controls") {
  const Kernels& kernels = *cpu::usable_kernels().front();
  auto weights = random_floats(sifted_width * sifted_tokens, 1);
  // Each token of the second half ties with one of the first.
  for (auto row = weights.begin(); row != weights.end(); row += sifted_tokens) {
    std::copy_n(row, sifted_tokens / 2, row + sifted_tokens / 2);
  }
  Layer head(kernels, Precision::int8, sifted_width, weights, {7});
  head.split();
  Arena arena(MiB(1));
  cpu::Sifter sifter(kernels, sifted_tokens, cpu::Sifter::max_rows, arena);

  std::mt19937 random(1);
  std::size_t left_out = 0;
  std::size_t logits = 0;
  for (unsigned round = 0; round < 40; ++round) {
    const int count = round % 4 == 0 ? 1 + int(random() % cpu::Sifter::max_rows) : 1;
    std::deque<ControlledRow> controlled;
    std::vector<model::Row> rows(count);
    for (model::Row& row : rows) row = controlled.emplace_back(random).row;
    const auto x = random_floats(count * sifted_width, round);
    const auto whole = head.run(x, kernels.multiply);
    sifter.begin(rows);
    const auto sifted = head.run(x, [&](const auto&... product) { sifter.run(product...); });

    for (int row = 0; row < count; ++row) {
      CAPTURE(round, row);
      CHECK(candidates_of(kernels, rows[row], sifted, row) ==
            candidates_of(kernels, rows[row], whole, row));
    }
    for (std::size_t i = 0; count == 1 && i < whole.size(); ++i, ++logits)
      left_out += std::size_t(sifted[i] != whole[i]);
  }
  CHECK(left_out > logits / 2);
}

TEST_CASE("tokens that a control puts down rule out no others") {
  const Kernels& kernels = *cpu::usable_kernels().front();
  Layer head(kernels, Precision::int8, sifted_width, random_floats(sifted_width * sifted_tokens, 1),
             {7});
  head.split();
  Arena arena(MiB(1));
  const auto x = random_floats(sifted_width, 2);
  const auto whole = head.run(x, kernels.multiply);

  // All tokens with a positive logit, so that the best of them are far above the true candidates.
  std::vector<Token> high;
  std::vector<TokenBias> bias;
  std::vector<std::uint32_t> mask(divide_up(sifted_tokens, 32), ~0U);
  for (Token token = 0; token < sifted_tokens; ++token) {
    if (whole[token] <= 0) continue;
    high.push_back(token);
    bias.push_back({token, -100});
    mask[token / 32] &= ~(1U << token % 32);
  }
  const std::array<model::Controls, 4> all = {
      {{.bias = bias}, {.seen = high, .no_repeat_ngram = 1}, {.excluded = high}, {.mask = mask}}};
  for (const model::Controls& controls : all) {
    const model::Row row{
        .want = model::Want::candidates, .top = 5, .tokens = sifted_tokens, .controls = controls};
    cpu::Sifter sifter(kernels, sifted_tokens, 1, arena);
    sifter.begin({&row, 1});
    const auto sifted = head.run(x, [&](const auto&... product) { sifter.run(product...); });
    CAPTURE(&controls - all.data());
    CHECK(candidates_of(kernels, row, sifted, 0) == candidates_of(kernels, row, whole, 0));
  }
}

TEST_CASE("a request has the same text whether or not it needs every logit") {
  const ModelFolder folder({.layers = 1, .heads = 2, .width = 64, .vocabulary = 4000});
  Engine engine =
      open(folder.path(), {.batch_size = 2, .threads = 3, .precision = Precision::int8});
  for (const int top_k : {1, 5, 40}) {
    Request request{.prompt = "The old map", .max_tokens = 30, .seed = 1, .top_k = top_k};
    request.repetition_penalty = top_k == 5 ? 1.3F : 1;
    request.ignore_eos = true;
    const Completion sifted = generate(engine, request);
    request.on_logits = [](std::span<const Token> /*seen*/, std::span<float> /*logits*/) {};
    CHECK(generate(engine, request).tokens == sifted.tokens);
  }
}

}  // namespace
}  // namespace gpt2::test
