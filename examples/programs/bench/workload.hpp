#pragma once

#include <random>
#include <string>
#include <vector>

#include "gpt2/engine.hpp"

namespace cli {

struct Timing {
  int tokens = 0;
  int passes = 0;
  double seconds = 0;
  std::vector<gpt2::StageTime> stages = {};  ///< The part of that time that the model took.

  double rate() const { return tokens / seconds; }
  Timing& operator+=(const Timing& more);
};

/// What the timed requests continue, and how.
struct Texts {
  std::vector<std::string> prompts = {};  ///< If there are none, random tokens serve.
  /// Greedy text loops, and so drafts make it look faster than real use.
  bool greedy = false;
};

/// Times an engine. Its random tokens make no two texts start alike, or it would reuse pages.
class Workload {
 public:
  Workload(gpt2::Engine& engine, const Texts& texts);

  /// From submitting a prompt to its first new token.
  Timing prompt(int prompt_tokens);
  /// Batches of `requests`, until each prompt has had a turn. A batch is timed from the moment that
  /// its last request has a first token. Prompts are cut or filled to between `least` and `most`
  /// tokens.
  Timing generation(int requests, int least, int most, int tokens);
  Timing scoring(int tokens);

 private:
  std::vector<gpt2::Token> random_tokens(int count);
  void submit(std::vector<gpt2::Token> prompt, int tokens);
  std::span<const gpt2::Event> step();
  /// Steps until the engine is idle, and counts the tokens that it generates.
  Timing finish();

  gpt2::Engine& engine_;
  std::vector<std::vector<gpt2::Token>> prompts_;
  bool greedy_;
  std::mt19937 random_;  // NOLINT(cert-msc32-c,cert-msc51-cpp): every run does the same work.
};

}  // namespace cli
