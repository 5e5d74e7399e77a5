// The back end's side of cuDNN, against the stand-in.
#include "emulator/machine.hpp"
#include "reference/reference.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

const TinyModel model{.width = 48};
const Options with_cudnn{
    .batch_size = 2, .precision = Precision::f16, .device = Device::cuda, .cudnn = true};

std::string refusal(const ModelFolder& folder) {
  const Result<Engine> engine = Engine::open(folder.path(), with_cudnn);
  REQUIRE(!engine);
  CHECK(engine.error().code == ErrorCode::device);
  return engine.error().message;
}

TEST_CASE("a prompt that goes through cuDNN gets the reference's logits", "[emulator]") {
  const emulator::Machine machine;
  const ModelFolder folder(model);
  Engine engine = open(folder.path(), with_cudnn);
  const std::vector<Token> tokens = random_tokens(70, 1);
  const Logits expected = Reference(folder.path()).logits(tokens);

  const Logits logits = logits_of(engine, tokens);
  REQUIRE(logits.size() == expected.size());
  for (std::size_t row = 0; row < logits.size(); ++row) {
    for (std::size_t i = 0; i < expected[row].size(); ++i) {
      REQUIRE_THAT(logits[row][i], WithinAbs(expected[row][i], 0.02));
    }
  }

  // So the prompt did go through it.
  emulator::set_defect("cuDNN");
  CHECK(logits_of(engine, tokens) != logits);
}

TEST_CASE("a cuDNN that computes wrongly is switched off at open", "[emulator]") {
  const emulator::Machine machine;
  emulator::set_defect("cuDNN");
  const ModelFolder folder(model);
  std::string log;
  const auto keep = [&](LogLevel, std::string_view message) { log += message; };
  Engine engine =
      open(folder.path(),
           {.precision = Precision::f16, .device = Device::cuda, .cudnn = true, .on_log = keep});
  CHECK_THAT(log, ContainsSubstring("cuDNN's attention is switched off"));
  const auto tokens = random_tokens(20, 1);
  const Logits logits = logits_of(engine, tokens);
  emulator::set_defect("");
  CHECK(logits_of(engine, tokens) == logits);
}

TEST_CASE("cuDNN on a card before sm_80 is refused, with the reason", "[emulator]") {
  const emulator::Machine machine({emulator::Card{.capability = 75}});
  CHECK_THAT(refusal(ModelFolder(model)), ContainsSubstring("needs sm_80"));
}

TEST_CASE("cuDNN with a head size that it lacks is refused, with the reason", "[emulator]") {
  const emulator::Machine machine;
  CHECK_THAT(refusal(ModelFolder()), ContainsSubstring("this model's is 13"));
}

}  // namespace
}  // namespace gpt2::test
