// The whole forward pass against the reference model, through the public API.
#include "kernels/numbers.hpp"
#include "reference/reference.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

double tolerance(Precision precision) {
  if (precision == Precision::f32) return 1e-5;
  return precision == Precision::f16 ? 5e-3 : 1e-1;
}

double error_of(const TinyModel& model, Precision precision) {
  const ModelFolder folder(model);
  const auto tokens = random_tokens(std::min(model.positions, 70), 1, model.vocabulary);
  Engine engine = open(folder.path(), {.precision = precision});
  return relative_error(flat(logits_of(engine, tokens)),
                        flat(Reference(folder.path()).logits(tokens)));
}

TEST_CASE("the forward pass agrees with the reference model at awkward sizes", "[device]") {
  const TinyModel model = GENERATE(
      TinyModel{}, TinyModel{.layers = 1, .heads = 1, .width = 5, .inner_width = 1, .positions = 3},
      TinyModel{.layers = 1, .heads = 2, .width = 130, .inner_width = 801, .vocabulary = 1001},
      TinyModel{.layers = 3, .heads = 1, .width = 64, .positions = 33, .prefix = "transformer."});
  const auto precision = GENERATE(Precision::int8, Precision::f16, Precision::f32);
  CAPTURE(model.width, precision);
  CHECK(error_of(model, precision) < tolerance(precision));
}

TEST_CASE("a model opens however narrow it is, and however short the context", "[device]") {
  for (const int width : {1, 2}) {
    const ModelFolder folder({.layers = 1, .heads = 1, .width = width});
    for (const Precision precision : {Precision::int8, Precision::f16}) {
      for (const int context : {2, 8, 20}) {
        CAPTURE(width, precision, context);
        CHECK(
            Engine::open(folder.path(),
                         on_device({.batch_size = 2, .context = context, .precision = precision})));
      }
    }
  }
}

TEST_CASE("each option of a config changes the logits as it does the reference's", "[device]") {
  using Config = std::map<std::string, std::string>;
  const Config config = GENERATE(
      Config{{"activation_function", "\"gelu\""}}, Config{{"activation_function", "\"relu\""}},
      Config{{"layer_norm_epsilon", "0.1"}}, Config{{"scale_attn_weights", "false"}},
      Config{{"scale_attn_by_inverse_layer_idx", "true"}});
  CAPTURE(config.begin()->first);
  CHECK(error_of({.config = config}, Precision::f32) < 2e-5);
}

TEST_CASE("an untied head is used, and a tied one is stored once", "[device]") {
  CHECK(error_of({.untied_head = true}, Precision::f32) < 1e-5);
  CHECK(error_of({.untied_head = true}, Precision::int8) < 1e-1);

  const auto weights_bytes = [](bool untied) {
    const ModelFolder folder({.heads = 1, .width = 128, .vocabulary = 1024, .untied_head = untied});
    return plan(folder.path(), {.precision = Precision::f32})->weights_bytes;
  };
  CHECK(weights_bytes(true) - weights_bytes(false) >= 1024 * 128 * sizeof(float));
}

TEST_CASE("a converted file runs as its source does", "[device]") {
  const ModelFolder folder({.layers = 1});
  const Options options{.precision = GENERATE(Precision::int8, Precision::f16)};
  const std::filesystem::path file = folder.path() / "converted.safetensors";
  Engine source = open(folder.path(), options);
  REQUIRE(convert(folder.path(), file, options));
  Engine converted = open(file, options);
  CHECK(logits_of(converted, random_tokens(20, 1)) == logits_of(source, random_tokens(20, 1)));
}

TEST_CASE("a batch of any size has the reference's logits, for prompts and for generation",
          "[device]") {
  const TinyModel model =
      GENERATE(TinyModel{.layers = 1},
               TinyModel{.layers = 1, .heads = 1, .width = 256, .inner_width = 1100});
  const auto precision = GENERATE(Precision::int8, Precision::f16, Precision::f32);
  const ModelFolder folder(model);
  const Reference reference(folder.path());
  Engine engine = open(folder.path(), {.batch_size = 9, .precision = precision});

  for (const int size : {1, 2, 3, 7, 9}) {
    Logits actual;
    Logits expected;
    const auto compare = [&](std::span<const Token> in_view, std::span<float> logits) {
      actual.emplace_back(logits.begin(), logits.end());
      expected.push_back(reference.logits({in_view.begin(), in_view.end()}).back());
    };
    for (int text = 0; text < size; ++text) {
      REQUIRE(engine.submit({.max_tokens = 2,
                             .ignore_eos = true,
                             .tokens = random_tokens(1 + text, size),
                             .on_logits = compare}));
    }
    drain(engine);
    CAPTURE(model.width, precision, size);
    REQUIRE(std::ssize(actual) == 2 * size);
    CHECK(relative_error(flat(actual), flat(expected)) < tolerance(precision));
  }
}

TEST_CASE("a context of many pages has the reference's logits", "[device]") {
  const ModelFolder folder({.heads = 1, .width = 24, .positions = 540});
  const auto tokens = random_tokens(540, 1);
  const Logits expected = Reference(folder.path()).logits(tokens);
  Engine engine = open(folder.path(), {.precision = Precision::f32});
  CHECK(relative_error(flat(logits_of(engine, tokens)), flat(expected)) < 1e-5);

  // One row alone, after a text that comes from the cache.
  std::vector<float> last;
  const auto keep = [&](auto, std::span<float> logits) {
    last.assign(logits.begin(), logits.end());
  };
  const Request request{
      .max_tokens = 1, .tokens = {tokens.begin(), tokens.begin() + 529}, .on_logits = keep};
  CHECK(generate(engine, request).last.reused_tokens == 528);
  CHECK(relative_error(last, expected[528]) < 1e-5);
}

}  // namespace
}  // namespace gpt2::test
