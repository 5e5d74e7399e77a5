#include <algorithm>
#include <cmath>

#include "formats/fixture.hpp"
#include "reference/reference.hpp"
#include "support/tiny_model.hpp"

namespace gpt2::test {
namespace {

std::vector<float> logits_under(const TinyModel& model) {
  const TempDir folder;
  write_model(folder.path(), model);
  return logits_of(folder.path());
}

float furthest(const std::vector<float>& a, const std::vector<float>& b) {
  REQUIRE(a.size() == b.size());
  float distance = 0;
  for (std::size_t i = 0; i < a.size(); ++i) distance = std::max(distance, std::abs(a[i] - b[i]));
  return distance;
}

TEST_CASE("each config option that changes results is honoured") {
  const TinyModel model =
      GENERATE(TinyModel{.config = {{"activation_function", R"("gelu")"}}},
               TinyModel{.config = {{"activation_function", R"("relu")"}}},
               TinyModel{.config = {{"layer_norm_epsilon", "0.01"}}},
               TinyModel{.config = {{"scale_attn_weights", "false"}}},
               TinyModel{.config = {{"scale_attn_by_inverse_layer_idx", "true"}}},
               TinyModel{.inner_width = 53}, TinyModel{.untied_head = true});
  const TempDir folder;
  write_model(folder.path(), model);
  std::vector<float> expected;
  for (const auto& row : Reference(folder.path()).logits(fixture_tokens)) {
    expected.insert(expected.end(), row.begin(), row.end());
  }
  // Far nearer to the reference than to a model that ignored the option.
  CHECK(furthest(logits_of(folder.path()), expected) < 1e-4F);
  CHECK(10 * furthest(logits_of(folder.path()), expected) < furthest(logits_under({}), expected));
}

TEST_CASE("transformers' other names for a size count, and options that change nothing do not") {
  CHECK(logits_under({.config = {{"n_head", ""},
                                 {"num_attention_heads", "3"},
                                 {"n_layer", ""},
                                 {"num_hidden_layers", "2"},
                                 {"n_embd", ""},
                                 {"hidden_size", "39"},
                                 {"n_positions", ""},
                                 {"max_position_embeddings", "80"},
                                 {"n_ctx", "1024"},
                                 {"activation_function", R"("gelu_pytorch_tanh")"},
                                 {"reorder_and_upcast_attn", "true"},
                                 {"pruned_heads", "{}"},
                                 {"task_specific_params", R"({"text":{"n_layer":7}})"}}}) ==
        logits_under({}));
}

TEST_CASE("a config option that cannot be honoured is refused by name") {
  using Option = std::pair<std::string, std::string>;
  const Option option =
      GENERATE(Option{"activation_function", R"("swiglu")"}, Option{"add_cross_attention", "true"},
               Option{"is_causal", "false"}, Option{"pruned_heads", R"({"0":[1]})"},
               Option{"quantization_config", R"({"bits":4})"},
               Option{"auto_map", R"({"AutoModelForCausalLM":"own.Model"})"}, Option{"n_head", "4"},
               Option{"n_head", "0"}, Option{"n_layer", "257"}, Option{"n_embd", R"("39")"},
               Option{"vocab_size", "1e30"}, Option{"layer_norm_epsilon", "-0.1"},
               Option{"scale_attn_weights", R"("no")"});
  const TempDir folder;
  write_model(folder.path(), {.config = {option}});
  CHECK_THAT(refusal_of(folder.path()), says("config.json") && says(option.first));
}

TEST_CASE("another architecture is refused as what it is, whatever else is wrong") {
  const TempDir folder;
  write_file(folder.path() / "config.json",
             R"({"activation_function": "silu", "model_type": "gpt_neo"})");
  CHECK_THAT(refusal_of(folder.path()), says(R"(model_type to "gpt_neo")"));
}

}  // namespace
}  // namespace gpt2::test
