#include "support/data.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <stdexcept>
#include <string>

#include "support/test.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;

std::string environment(const char* name, const std::string& fallback = {}) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

std::string owner_of(const std::string& model) {
  if (model == "gpt2") return "openai-community";
  if (model == "distilgpt2") return "distilbert";
  throw std::invalid_argument("the real models are gpt2 and distilgpt2, not " + model);
}

fs::path cached_snapshot(const std::string& repository) {
  const std::string caches = environment("XDG_CACHE_HOME", environment("HOME") + "/.cache");
  const std::string home = environment("HF_HOME", caches + "/huggingface");
  const fs::path folder =
      fs::path(environment("HF_HUB_CACHE", home + "/hub")) / ("models--" + repository);
  std::string revision;
  std::ifstream(folder / "refs" / "main") >> revision;
  return folder / "snapshots" / revision;
}

bool holds_model(const fs::path& folder) {
  constexpr std::array files = {"config.json", "model.safetensors", "vocab.json", "merges.txt"};
  return std::ranges::all_of(files, [&](const char* file) { return fs::exists(folder / file); });
}

}  // namespace

fs::path shared_data(std::string_view name) {
  const fs::path root = environment("GPT2_TEST_DATA");
  if (root.empty()) skip("set GPT2_TEST_DATA to a folder that holds " + std::string(name));
  if (!fs::exists(root / name)) skip((root / name).string() + " is missing");
  return root / name;
}

fs::path real_model(std::string_view name) {
  const std::string model(name);
  const std::string owner = owner_of(model);
  const fs::path downloaded =
      fs::path(environment("GPT2_TEST_MODELS", GPT2_SOURCE_DIR "/models")) / owner / model;
  for (const fs::path& folder :
       {downloaded, cached_snapshot(owner + "--" + model), cached_snapshot(model)}) {
    if (holds_model(folder)) return folder;
  }
  const std::string reason = downloaded.string() + " is missing; ./run test downloads it";
  if (environment("CI") == "true") FAIL(reason);
  skip(reason);
}

}  // namespace gpt2::test
