// The checkpoints in fixtures/, which the make_*_fixtures.py scripts had each format's library
// write.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/engine.hpp"
#include "support/test.hpp"

namespace gpt2::test {

std::filesystem::path fixture(std::string_view name);

/// A copy that a test may change.
class FixtureCopy {
 public:
  explicit FixtureCopy(std::string_view name);

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view file) const { return path_ / file; }

 private:
  TempDir home_;
  std::filesystem::path path_;
};

/// Replaces the first `from` in a file, which must have one.
void replace_in(const std::filesystem::path& file, std::string_view from, std::string_view to);

/// The tokens whose logits the fixtures record.
inline const std::vector<Token> fixture_tokens = {26, 7, 4, 11, 0, 14};

/// Row after row, for `fixture_tokens`.
std::vector<float> logits_of(const std::filesystem::path& model,
                             Precision precision = Precision::f32);
void check_logits(const std::filesystem::path& model, const std::filesystem::path& recorded);

/// What the engine logs as it opens, a line each.
std::string notices_of(const std::filesystem::path& model);

/// The message with which opening fails as `bad_model`.
std::string refusal_of(const std::filesystem::path& model);

inline auto says(const std::string& text) { return Catch::Matchers::ContainsSubstring(text); }

}  // namespace gpt2::test
