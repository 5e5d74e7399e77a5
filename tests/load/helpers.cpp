#include "load/helpers.hpp"

#include <bit>

#include "support/test.hpp"

namespace gpt2::test {

std::vector<std::uint32_t> logit_bits(Result<Engine> engine) {
  REQUIRE(error_of(engine) == "no error");
  std::vector<std::uint32_t> bits;
  const auto keep = [&](std::size_t /*position*/, std::span<const float> logits) {
    for (const float logit : logits) bits.push_back(std::bit_cast<std::uint32_t>(logit));
  };
  const Token last = engine->plan().model.vocabulary - 1;
  REQUIRE(engine->score({.tokens = {3, last, 0, 7, last / 2, 1}, .on_logits = keep}));
  REQUIRE(!bits.empty());
  return bits;
}

std::filesystem::path converted(const std::filesystem::path& model,
                                const std::filesystem::path& folder, Precision precision) {
  std::filesystem::path file = folder / "converted.safetensors";
  const auto size = convert(model, file, {.precision = precision});
  REQUIRE(error_of(size) == "no error");
  REQUIRE(*size == std::filesystem::file_size(file));
  return file;
}

std::string described(const Error& error) {
  if (error.code == ErrorCode::invalid_input) return "invalid_input: " + error.message;
  if (error.code == ErrorCode::bad_model) return "bad_model: " + error.message;
  if (error.code == ErrorCode::cancelled) return "cancelled: " + error.message;
  return "other: " + error.message;
}

}  // namespace gpt2::test
