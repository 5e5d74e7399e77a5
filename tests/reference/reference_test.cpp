#include "reference/reference.hpp"

#include <fstream>

#include "support/test.hpp"
#include "support/tiny_model.hpp"

namespace gpt2::test {
namespace {

/// A fixture is a line for each position: its token, then every `stride`th logit.
/// make_fixtures.py writes them, for the same models as below.
void check_against_transformers(const std::string& fixture, const TinyModel& model) {
  constexpr int positions = 21;
  constexpr int stride = 13;

  std::ifstream file(GPT2_SOURCE_DIR "/tests/reference/fixtures/" + fixture + ".txt");
  std::vector<int> tokens(positions);
  std::vector<std::vector<double>> expected(positions);
  for (int position = 0; position < positions; ++position) {
    file >> tokens[position];
    expected[position].resize((model.vocabulary + stride - 1) / stride);
    for (double& logit : expected[position]) file >> logit;
  }
  REQUIRE(file.good());

  const TempDir folder;
  write_model(folder.path(), model);
  const auto logits = Reference(folder.path()).logits(tokens);
  for (int position = 0; position < positions; ++position) {
    for (int token = 0; token < model.vocabulary; token += stride) {
      CAPTURE(position, token);
      REQUIRE_THAT(logits.at(position).at(token),
                   Catch::Matchers::WithinAbs(expected[position][token / stride], 2e-6));
    }
  }
}

TEST_CASE("the reference model gives transformers' logits") {
  check_against_transformers("default", {.prefix = GENERATE("", "transformer.")});
}

TEST_CASE("the reference model honours each option as transformers does") {
  check_against_transformers("options", {.layers = 3,
                                         .heads = 5,
                                         .width = 35,
                                         .inner_width = 53,
                                         .config = {{"activation_function", R"("gelu")"},
                                                    {"layer_norm_epsilon", "0.01"},
                                                    {"scale_attn_weights", "false"},
                                                    {"scale_attn_by_inverse_layer_idx", "true"}},
                                         .untied_head = true,
                                         .stored_as = StoredAs::f16});
}

TEST_CASE("the reference model runs ReLU and reads bfloat16 as transformers does") {
  check_against_transformers(
      "relu", {.config = {{"activation_function", R"("relu")"}}, .stored_as = StoredAs::bf16});
}

TEST_CASE("the reference model gives transformers' entropies and hidden states") {
  constexpr int positions = 21;
  constexpr int stride = 13;
  const TinyModel model{.layers = 3};
  const TempDir folder;
  write_model(folder.path(), model);
  const Reference reference(folder.path());

  std::ifstream file(GPT2_SOURCE_DIR "/tests/reference/fixtures/hidden.txt");
  const auto check_next = [&](double value) {
    double expected = 0;
    REQUIRE((file >> expected).good());
    REQUIRE_THAT(value, Catch::Matchers::WithinAbs(expected, 4e-6));
  };
  std::vector<int> tokens;
  for (int position = 0; position < positions; ++position) {
    file >> tokens.emplace_back();
    check_next(entropy_of(reference.logits(tokens).back()));
    for (const auto& states : reference.hidden_states(tokens)) {
      for (int i = 0; i < model.width; i += stride) check_next(states[position * model.width + i]);
    }
  }
}

}  // namespace
}  // namespace gpt2::test
