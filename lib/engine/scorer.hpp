// From one row's result to its place in a text's scores.
#pragma once

#include <span>

#include "base/arena.hpp"
#include "engine/scored_text.hpp"
#include "kernels/cpu/kernels.hpp"
#include "model/backend.hpp"

namespace gpt2::engine {

class Scorer {
 public:
  Scorer(const kernels::Kernels& kernels, int vocabulary, Arena& arena);
  /// Notes which tokens start a word.
  void learn(const sampling::Encoder& encoder);

  /// Each takes what follows the token at `position`.
  static void record(ScoredText& text, std::size_t position, model::TargetScore score);
  void record(ScoredText& text, std::size_t position, std::span<const float> logits);

 private:
  Boundary boundary(std::span<const float> logits);

  const kernels::Kernels& kernels_;
  /// For each token: 1 if it starts a word, -1 if it goes on with one, 0 for the end of a text.
  std::span<float> kinds_;
  std::span<float> negated_kinds_;
  std::span<float> weights_;
};

}  // namespace gpt2::engine
