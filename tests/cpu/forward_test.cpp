// The bits of the forward pass, through the public API.
#include <bit>

#include "cpu/backend.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

/// FNV-1a over the bits.
std::uint64_t hash_of(const std::vector<float>& values) {
  std::uint64_t hash = 0xCBF29CE484222325U;
  for (const float value : values)
    hash = (hash ^ std::bit_cast<std::uint32_t>(value)) * 0x100000001B3U;
  return hash;
}

TEST_CASE("logits have the recorded bits on every instruction set and thread count") {
  // The engine's tests show that these are right. If a change moves them, raise numerics_version.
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

TEST_CASE("GPT-2 124M gives the recorded tokens and logits on every machine", "[real]") {
  // Recorded on x86-64 Linux with g++. The text is short, because emulators run this too.
  struct Record {
    Precision precision;
    const char* text;
    std::uint64_t hash;
  };
  const Record recorded =
      GENERATE(Record{Precision::int8, " deliberately allowed for an inter-", 0x0DA4BDA6120E004DU},
               Record{Precision::f16, " reminded me of the very first", 0xA22DFEA1DED9B0A5U},
               Record{Precision::f32, " reminded me of the very first", 0xB36098D8EB99FB56U});
  Engine engine = open(real_model("gpt2"), {.context = 16, .precision = recorded.precision});
  CAPTURE(engine.plan().device, recorded.precision);
  const Completion story = generate(
      engine,
      {.prompt = "The old map", .max_tokens = 6, .seed = 1, .temperature = 1.2F, .top_k = 0});
  CHECK(story.text == recorded.text);
  CHECK(hash_of(flat(logits_of(engine, story.tokens))) == recorded.hash);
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
