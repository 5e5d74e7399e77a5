#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace gpt2::sampling {

/// Finds words and phrases in text, whole and in any case.
class WordBan {
 public:
  static constexpr std::size_t max_words = 4096;
  static constexpr std::size_t max_characters = 64;
  /// The text before a token that `completes` may need: a word and the character before it.
  static constexpr std::size_t lookback_bytes = 4 * (max_characters + 1);

  /// Fails as `invalid_input` beyond the limits.
  explicit WordBan(std::span<const std::string> words);

  /// Whether a banned word ends within `bytes`, which follow `before`. The end of `bytes` counts as
  /// the end of a word: to allow "cat" in hope of "catapult" would force letters after each "cat".
  bool completes(std::string_view before, std::string_view bytes) const noexcept;

  bool empty() const { return words_.empty(); }
  std::uint64_t memory_bytes() const;

 private:
  std::vector<std::u32string> words_;  ///< In lower case, sorted.
  std::size_t longest_ = 0;
};

}  // namespace gpt2::sampling
