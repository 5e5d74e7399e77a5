// The files that make up a model.
#pragma once

#include <filesystem>

namespace cli {

/// The parts of a model that a program needs.
struct Parts {
  bool weights = false;  ///< With the config.
  bool vocabulary = false;
};

/// Those of `needed` that the folder lacks. A dangling link is no file.
inline Parts missing_parts(const std::filesystem::path& folder, Parts needed) {
  const auto has = [&](const char* name) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(folder / name, ignored);
  };
  const bool weights = has("config.json") && (has("model.safetensors") || has("pytorch_model.bin"));
  const bool vocabulary = (has("vocab.json") && has("merges.txt")) || has("tokenizer.json");
  return {.weights = needed.weights && !weights, .vocabulary = needed.vocabulary && !vocabulary};
}

inline bool is_complete(const std::filesystem::path& folder, Parts needed) {
  const Parts missing = missing_parts(folder, needed);
  return !missing.weights && !missing.vocabulary;
}

}  // namespace cli
