// From logits to a token: temperature, top-k, top-p and min-p, in transformers' order and meaning.
#pragma once

#include <optional>
#include <span>

#include "base/arena.hpp"
#include "gpt2/request.hpp"
#include "kernels/cpu/kernels.hpp"

namespace gpt2::engine {

/// Tokens and their unscaled probabilities.
struct Distribution {
  std::span<const Token> tokens;  ///< If empty, a weight's index is its token.
  std::span<const float> weights;

  /// The token at `fraction` of the total weight. None if no token has any.
  std::optional<Token> draw(double fraction) const;
};

class Sampler {
 public:
  /// Up to this top-k, the candidates are gathered in one pass, and all else works on them alone.
  static constexpr int few = 256;

  Sampler(const kernels::Kernels& kernels, int vocabulary, Arena& arena);

  /// Logits are finite, or minus infinity for a token that must not come. They are padded to whole
  /// vectors. The result holds until the next call.
  Distribution distribution(std::span<const float> logits, const Request& request);

  struct Candidate {
    float logit;
    Token token;
  };

  /// From 1 to `few` of the highest logits, highest first. Ties go to the lower token.
  std::span<const Candidate> highest(std::span<const float> logits, int count);

 private:
  template <class Measure>
  void keep_highest(std::span<const float> logits, float enough, Measure measure);

  const kernels::Kernels& kernels_;
  std::span<Candidate> candidates_;
  std::span<Token> few_tokens_;
  std::span<float> few_logits_;
  std::span<float> weights_;
};

}  // namespace gpt2::engine
