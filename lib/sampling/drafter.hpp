// Guesses a sample's next tokens, with no second model.
//
// A guess is computed as one more row, and kept only if the real draw agrees. Rows do not depend on
// their batch, so drafts save passes and never change a text.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/arena.hpp"
#include "sampling/distribution.hpp"
#include "sampling/generation.hpp"

namespace gpt2::sampling {

class Drafter {
 public:
  static constexpr int max_drafts = 7;
  static constexpr int ample_entries = 8192;

  Drafter(int entries, Arena& arena);

  /// A text, and where it stands in its request.
  struct Place {
    const Generation& generation;
    int sample;
    int generated;
  };

  /// Writes guesses to `text` from `length` on, while the chance that all of them hold is above
  /// `least_chance`. Returns how many it wrote.
  int draft(Place place, std::span<Token> text, int length, float least_chance) const;
  /// Notes what could have followed `text`, and what did.
  void learn(Place place, std::span<const Token> text, const Distribution& distribution,
             Token token);

 private:
  static constexpr int longest_ngram = 4;
  static constexpr int kept_tokens = 8;

  /// The start of the distribution that last followed an n-gram.
  struct Successors {
    std::uint64_t key = 0;
    std::array<Token, kept_tokens> tokens = {};
    std::array<float, kept_tokens> cumulative = {};  ///< Probabilities, summed up to each token.
  };

  /// Guesses of one kind are about equally good. Each kind's record gives its chance.
  static constexpr int kinds = 2 * 4 * 2 * longest_ngram + 1;
  struct Guess {
    Token token = 0;
    int kind = kinds - 1;  ///< The last stands for no guess.
  };
  struct Record {
    float hits = 0;
    float tries = 1;
  };

  Guess guess(Place place, std::span<const Token> text) const;
  static std::uint64_t key_of(const Request& request, std::span<const Token> ngram);

  std::span<Successors> table_;
  std::array<Record, kinds> records_ = {};
};

}  // namespace gpt2::sampling
