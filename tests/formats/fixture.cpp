#include "formats/fixture.hpp"

#include <iterator>
#include <sstream>

#include "support/engines.hpp"

namespace gpt2::test {

namespace fs = std::filesystem;

fs::path fixture(std::string_view name) {
  return fs::path(GPT2_SOURCE_DIR "/tests/formats/fixtures") / name;
}

// Deep enough that "../../models" stays within the test's own folder.
FixtureCopy::FixtureCopy(std::string_view name) : path_(home_.path() / u8"мои модели" / "a copy") {
  fs::create_directories(path_);
  fs::copy(fixture(name), path_, fs::copy_options::recursive);
}

void replace_in(const fs::path& file, std::string_view from, std::string_view to) {
  std::string bytes = read_file(file);
  const std::size_t at = bytes.find(from);
  REQUIRE(at != std::string::npos);
  write_file(file, bytes.replace(at, from.size(), to));
}

std::vector<float> logits_of(const fs::path& model, Precision precision) {
  Engine engine = open(model, {.threads = 2, .precision = precision});
  std::vector<float> logits;
  for (const auto& row : logits_of(engine, fixture_tokens)) {
    logits.insert(logits.end(), row.begin(), row.end());
  }
  return logits;
}

void check_logits(const fs::path& model, const fs::path& recorded) {
  CAPTURE(model);
  std::istringstream text(read_file(recorded));
  const std::vector<double> expected(std::istream_iterator<double>(text), {});
  const std::vector<float> logits = logits_of(model);
  REQUIRE(logits.size() == expected.size());
  for (std::size_t i = 0; i < logits.size(); ++i) {
    REQUIRE_THAT(logits[i], Catch::Matchers::WithinAbs(expected[i], 2e-5));
  }
}

std::string notices_of(const fs::path& model) {
  std::string notices;
  const auto keep = [&](LogLevel /*level*/, std::string_view line) { (notices += line) += '\n'; };
  open(model, {.threads = 1, .on_log = keep});
  return notices;
}

std::string refusal_of(const fs::path& model) {
  const Result<Engine> engine = Engine::open(model, {.threads = 1});
  CAPTURE(model, engine.error().message);
  REQUIRE_FALSE(engine);
  REQUIRE(engine.error().code == ErrorCode::bad_model);
  return engine.error().message;
}

}  // namespace gpt2::test
