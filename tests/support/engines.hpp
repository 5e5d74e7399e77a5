// Engines on generated models, and their events gathered into results.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "gpt2/gpt2.hpp"
#include "support/files.hpp"
#include "support/tiny_model.hpp"

namespace gpt2::test {

/// A generated model in a folder of its own.
class ModelFolder : public TempDir {
 public:
  explicit ModelFolder(const TinyModel& model = {}) { write_model(path(), model); }
};

/// Fails the test with the engine's message if it does not open.
Engine open(const std::filesystem::path& model, const Options& options = {});

/// All the events of one sample.
struct Completion {
  std::string text;
  std::vector<Token> tokens;
  std::vector<float> logprobs;
  Event last;  ///< Without its views and pointers.
  std::optional<Error> error;
  std::optional<Scores> scores;
};

using Completions = std::map<std::pair<RequestId, int>, Completion>;

/// Fails the test if a sample goes on after its last event.
void gather(std::span<const Event> events, Completions& completions);
/// Steps until the engine is idle.
Completions drain(Engine& engine);
/// The first sample.
Completion generate(Engine& engine, Request request);

using Logits = std::vector<std::vector<float>>;
Logits logits_of(Engine& engine, std::vector<Token> tokens);

std::vector<Token> random_tokens(int count, unsigned seed, int vocabulary = 299);

/// Forces an instruction set on the engines that open while it lives.
class ForcedIsa {
 public:
  explicit ForcedIsa(const char* name);
  ForcedIsa(const ForcedIsa&) = delete;
  ForcedIsa& operator=(const ForcedIsa&) = delete;
  ~ForcedIsa();

 private:
  std::string before_;
};

}  // namespace gpt2::test
