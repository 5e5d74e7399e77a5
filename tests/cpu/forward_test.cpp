// The whole forward pass, through the public API.
#include <bit>

#include "cpu/isa.hpp"
#include "kernels/numbers.hpp"
#include "reference/reference.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

std::vector<float> flat(const Logits& logits) {
  std::vector<float> all;
  for (const auto& row : logits) all.insert(all.end(), row.begin(), row.end());
  return all;
}

double error_of(const TinyModel& model, Precision precision) {
  const ModelFolder folder(model);
  const auto tokens = random_tokens(std::min(model.positions, 70), 1, model.vocabulary);
  Engine engine = open(folder.path(), {.precision = precision});
  return relative_error(flat(logits_of(engine, tokens)),
                        flat(Reference(folder.path()).logits(tokens)));
}

TEST_CASE("the forward pass agrees with the reference model at awkward sizes") {
  const TinyModel model = GENERATE(
      TinyModel{}, TinyModel{.layers = 1, .heads = 1, .width = 5, .inner_width = 1, .positions = 3},
      TinyModel{.layers = 1, .heads = 2, .width = 130, .inner_width = 801, .vocabulary = 1001},
      TinyModel{.layers = 3, .heads = 1, .width = 64, .positions = 33, .prefix = "transformer."});
  CAPTURE(model.width);
  CHECK(error_of(model, Precision::f32) < 1e-5);
  CHECK(error_of(model, Precision::f16) < 5e-3);
  CHECK(error_of(model, Precision::int8) < 1e-1);
}

TEST_CASE("each option of a config changes the logits as it does the reference's") {
  using Config = std::map<std::string, std::string>;
  const Config config = GENERATE(
      Config{{"activation_function", "\"gelu\""}}, Config{{"activation_function", "\"relu\""}},
      Config{{"layer_norm_epsilon", "0.1"}}, Config{{"scale_attn_weights", "false"}},
      Config{{"scale_attn_by_inverse_layer_idx", "true"}});
  CAPTURE(config.begin()->first);
  CHECK(error_of({.config = config}, Precision::f32) < 2e-5);
}

TEST_CASE("an untied head is used, and a tied one is stored once") {
  CHECK(error_of({.untied_head = true}, Precision::f32) < 1e-5);
  CHECK(error_of({.untied_head = true}, Precision::int8) < 1e-1);

  const auto weights_bytes = [](bool untied) {
    const ModelFolder folder({.heads = 1, .width = 128, .vocabulary = 1024, .untied_head = untied});
    return plan(folder.path(), {.precision = Precision::f32})->weights_bytes;
  };
  CHECK(weights_bytes(true) - weights_bytes(false) >= 1024 * 128 * sizeof(float));
}

/// FNV-1a over the bits.
std::uint64_t hash_of(const std::vector<float>& values) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const float value : values)
    hash = (hash ^ std::bit_cast<std::uint32_t>(value)) * 0x100000001B3U;
  return hash;
}

TEST_CASE("logits have the recorded bits on every instruction set and thread count") {
  // The tests above show that these are right. If a change moves them, raise numerics_version.
  STATIC_REQUIRE(numerics_version == 1);
  const auto [precision, recorded] = GENERATE(std::pair{Precision::int8, 0x4F8BB796D793F019U},
                                              std::pair{Precision::f16, 0xD5AEB983DCE73CABU},
                                              std::pair{Precision::f32, 0x7B8823DF2DFC08ABU});
  const ModelFolder folder({.heads = 2, .width = 134, .inner_width = 150});
  for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
    const ForcedIsa isa(kernels->name);
    for (const int threads : {1, 3}) {
      CAPTURE(kernels->name, precision, threads);
      Engine engine = open(folder.path(), {.threads = threads, .precision = precision});
      CHECK(engine.plan().device == std::string("cpu (") + kernels->name + ')');
      CHECK(hash_of(flat(logits_of(engine, random_tokens(40, 1)))) == recorded);
    }
  }
}

TEST_CASE("an instruction set that cannot run is refused, and not replaced") {
  const ModelFolder folder;
  const ForcedIsa isa("mmx");
  const auto engine = Engine::open(folder.path());
  REQUIRE_FALSE(engine);
  CHECK(engine.error().code == ErrorCode::device);
  CHECK_THAT(engine.error().message, Catch::Matchers::ContainsSubstring("portable"));
}

}  // namespace
}  // namespace gpt2::test
