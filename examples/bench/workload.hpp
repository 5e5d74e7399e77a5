#pragma once

#include <random>

#include "gpt2/engine.hpp"

namespace cli {

/// Times an engine on random tokens. No two prompts start alike, or the engine would reuse pages.
class Workload {
 public:
  explicit Workload(gpt2::Engine& engine) : engine_(engine) {}

  /// From submitting a prompt to its first new token.
  double prompt_seconds(int prompt_tokens);

  /// Tokens a second over all the requests, from the moment that the last has its first token.
  double generation_rate(int requests, int prompt_tokens, int tokens);

 private:
  void submit(int prompt_tokens, int tokens);
  std::span<const gpt2::Event> step();

  gpt2::Engine& engine_;
  std::mt19937 random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run does the same work.
};

}  // namespace cli
