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

/// Whether GPT2_TEST_DEVICE is "cuda". Tests that are tagged [device] hold there too.
bool on_gpu();
/// With the device that is under test, unless they name one.
Options on_device(Options options = {});
/// Whether two runs gave the same: to the bit on the CPU, and to f32's rounding on a GPU, where a
/// sum's order depends on the batch. NaN equals NaN.
bool same_numbers(std::span<const float> a, std::span<const float> b);

/// On the device that is under test. Fails the test with the engine's message if it does not open.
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
std::vector<float> flat(const Logits& logits);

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
