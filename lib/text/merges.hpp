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

/// Merges the pair of lowest rank, the leftmost first, until none is left. A word of any length
/// takes linear time and a fixed amount of memory.
class Merger {
 public:
  /// The results are appended to `tokens`.
  Merger(const Merges& merges, std::vector<Token>& tokens) : merges_(merges), tokens_(tokens) {}

  /// Takes the token of the word's next byte or character.
  void add(Token token) {
    if (word_.size() == window) flush(window - overlap);
    word_.push_back(token);
  }
  void end_word() { flush(word_.size()); }

 private:
  static constexpr std::size_t window = 16 << 10;
  static constexpr std::size_t overlap = 2 << 10;

  /// A token that is still there, in a list over the positions of the word.
  struct Link {
    Token token;
    std::uint32_t previous;
    std::uint32_t next;
    Merges::Rank rank;  // Of this token and the next.
  };

  void flush(std::size_t end);
  void merge();
  void rank_pair(std::size_t position);

  const Merges& merges_;
  std::vector<Token>& tokens_;
  std::vector<Token> word_;
  std::size_t expected_end_ = 0;  // Of the first token in `word_`, by the last window. Else zero.
  std::vector<Link> links_;
  std::vector<std::uint64_t> queue_;  // A heap of ranks and positions, some out of date.
};

}  // namespace gpt2::text
