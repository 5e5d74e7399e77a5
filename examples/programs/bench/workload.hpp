#pragma once

#include <random>
#include <vector>

#include "gpt2/engine.hpp"

namespace cli {

struct Timing {
  int tokens = 0;
  int passes = 0;
  double seconds = 0;
  std::vector<gpt2::StageTime> stages = {};  ///< The part of that time that the model took.

  double rate() const { return tokens / seconds; }
};

/// Times an engine on random tokens. No two texts start alike, or the engine would reuse pages.
class Workload {
 public:
  explicit Workload(gpt2::Engine& engine) : engine_(engine) {}

  /// From submitting a prompt to its first new token.
  Timing prompt(int prompt_tokens);
  /// Over all the requests, from the moment that the last has its first token.
  Timing generation(int requests, int prompt_tokens, int tokens);
  Timing scoring(int tokens);

 private:
  std::vector<gpt2::Token> random_tokens(int count);
  void submit(int prompt_tokens, int tokens);
  std::span<const gpt2::Event> step();
  /// Steps until the engine is idle, and counts the tokens that it generates.
  Timing finish();

  gpt2::Engine& engine_;
  std::mt19937 random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run does the same work.
};

}  // namespace cli
