#include "support/engines.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <random>

#include "support/system.hpp"
#include "support/test.hpp"

namespace gpt2::test {

bool on_gpu() {
  const char* device = std::getenv("GPT2_TEST_DEVICE");
  return device != nullptr && std::string_view(device) == "cuda";
}

Options on_device(Options options) {
  if (on_gpu() && options.device == Device::cpu) options.device = Device::cuda;
  return options;
}

bool same_numbers(std::span<const float> a, std::span<const float> b) {
  const float tolerance = on_gpu() ? 1e-4F : 0;
  return std::ranges::equal(a, b, [&](float x, float y) {
    return x == y || std::abs(x - y) <= tolerance || (std::isnan(x) && std::isnan(y));
  });
}

Engine open(const std::filesystem::path& model, const Options& options) {
  Result<Engine> engine = Engine::open(model, on_device(options));
  if (!engine) FAIL(engine.error().message);
  return *std::move(engine);
}

void gather(std::span<const Event> events, Completions& completions) {
  for (const Event& event : events) {
    Completion& completion = completions[{event.request, event.sample}];
    if (completion.last.finish) FAIL("an event came after a sample's last");
    completion.text += event.text;
    if (event.token) {
      completion.tokens.push_back(*event.token);
      completion.logprobs.push_back(event.logprob);
    }
    if (event.error != nullptr) completion.error = *event.error;
    if (event.scores != nullptr) completion.scores = *event.scores;
    completion.last = event;
    completion.last.text = {};
    completion.last.error = nullptr;
    completion.last.scores = nullptr;
    completion.last.top_logprobs = {};
  }
}

Completions drain(Engine& engine) {
  Completions completions;
  while (!engine.idle()) gather(engine.step(), completions);
  return completions;
}

Completion generate(Engine& engine, Request request) {
  const Result<RequestId> id = engine.submit(std::move(request));
  if (!id) FAIL(id.error().message);
  return drain(engine).at({*id, 0});
}

Logits logits_of(Engine& engine, std::vector<Token> tokens) {
  Logits all;
  const auto keep = [&](std::size_t position, std::span<const float> logits) {
    all.resize(position);
    all.emplace_back(logits.begin(), logits.end());
  };
  const Result<Scores> scores = engine.score({.tokens = std::move(tokens), .on_logits = keep});
  if (!scores) FAIL(scores.error().message);
  return all;
}

std::vector<float> flat(const Logits& logits) {
  std::vector<float> all;
  for (const auto& row : logits) all.insert(all.end(), row.begin(), row.end());
  return all;
}

std::vector<Token> random_tokens(int count, unsigned seed, int vocabulary) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary);
  return tokens;
}

ForcedIsa::ForcedIsa(const char* name) {
  if (const char* before = std::getenv("GPT2_ISA")) before_ = before;
  set_variable("GPT2_ISA", name);
}

ForcedIsa::~ForcedIsa() { set_variable("GPT2_ISA", before_.c_str()); }

}  // namespace gpt2::test
