// From logits to a token: temperature, top-k, top-p and min-p, in transformers' order and meaning.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>

#include "base/arena.hpp"
#include "model/row.hpp"

namespace gpt2::sampling {

/// A random number is a hash of its keys, so it does not depend on what else runs, and a saved text
/// can resume. It has 53 bits, which a double or a JSON number holds exactly. The mixing step is
/// SplitMix64's.
constexpr std::uint64_t random_bits(std::initializer_list<std::uint64_t> keys) {
  std::uint64_t state = 0;
  for (const std::uint64_t key : keys) {
    state = (state ^ key) + 0x9E3779B97F4A7C15U;
    state = (state ^ (state >> 30U)) * 0xBF58476D1CE4E5B9U;
    state = (state ^ (state >> 27U)) * 0x94D049BB133111EBU;
    state ^= state >> 31U;
  }
  return state >> 11U;
}

/// From 0 up to, but not including, 1.
constexpr double random_fraction(std::initializer_list<std::uint64_t> keys) {
  return static_cast<double>(random_bits(keys)) * 0x1p-53;
}

/// `Request::top_k`, or 1 for a greedy request.
inline int top_k_of(const Request& request) { return request.temperature == 0 ? 1 : request.top_k; }

/// The tokens that a request may draw, and their unscaled probabilities.
class Distribution {
 public:
  /// Up to this top-k, tokens are drawn from a list of candidates, and in its order.
  static constexpr int max_listed = 256;

  Distribution(const kernels::Kernels& kernels, int vocabulary, Arena& arena);

  /// From a list that holds the request's top-k, or all that may come.
  void assign(std::span<const model::Candidate> candidates, const Request& request);
  /// From logits that are finite or `never`, and padded to whole vectors.
  void assign(std::span<const float> logits, const Request& request);

  /// The token at `fraction` of the total weight. None if no token has any.
  std::optional<Token> draw(double fraction) const;

  /// If empty, a weight's index is its token.
  std::span<const Token> tokens() const { return tokens_.first(listed_ ? count_ : 0); }
  std::span<const float> weights() const { return weights_.first(count_); }

 private:
  void weigh(std::span<const float> logits, const Request& request);
  template <class Measure>
  void keep_highest(std::span<const float> logits, float enough, Measure measure);

  const kernels::Kernels& kernels_;
  std::span<model::Candidate> candidates_;
  std::span<Token> tokens_;
  std::span<float> logits_;
  std::span<float> weights_;
  int count_ = 0;
  bool listed_ = false;
};

}  // namespace gpt2::sampling
