#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"

namespace gpt2::text {

/// The pairs of tokens that merge, ranked in the order added. All memory is taken at construction.
class Merges {
 public:
  using Rank = std::uint32_t;
  static constexpr Rank none = ~Rank{0};

  struct Merge {
    Token left;
    Token right;
    Token result;
  };

  static std::uint64_t memory_bytes(std::size_t capacity);
  explicit Merges(std::size_t capacity);

  /// A pair added twice takes its later rank, as in the reference. Fails when full, blaming `file`.
  void add(Token left, Token right, Token result, std::string_view file);

  Rank rank(Token left, Token right) const noexcept;

  /// What each merge makes, by rank.
  std::span<const Token> results() const noexcept { return results_; }

  /// By rank, less those that a later one replaced.
  std::vector<Merge> list() const;

 private:
  std::size_t slot_of(std::uint64_t pair) const noexcept;

  std::size_t capacity_;
  std::vector<Token> results_;
  std::vector<std::uint64_t> slots_;  // Open addressing. Each holds a pair and its rank.
};

/// Applies merges to one word after another, reusing its memory. A word of n bytes takes n log n.
class Merger {
 public:
  explicit Merger(const Merges& merges) : merges_(merges) {}

  /// Merges the pair of lowest rank, the leftmost first, until none is left. The result is at the
  /// front of `word`; returns its length.
  std::size_t merge(std::span<Token> word);

 private:
  /// A token that is still there, in a list over the positions of the word.
  struct Link {
    std::size_t previous;
    std::size_t next;
    Merges::Rank rank;  // Of this token and the next.
  };

  void rank_pair(std::span<const Token> word, std::size_t position);

  const Merges& merges_;
  std::vector<Link> links_;
  std::vector<std::uint64_t> queue_;  // A heap of ranks and positions, some out of date.
};

}  // namespace gpt2::text
