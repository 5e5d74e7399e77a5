#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"
#include "text/recipe.hpp"
#include "text/vocabulary.hpp"

namespace gpt2::text {

/// Tokens that are matched in the raw text before all others, by transformers' rules. All memory is
/// taken at construction.
class AddedTokens {
 public:
  struct Capacity {
    std::size_t mentions = 0;
    std::size_t text_bytes = 0;
  };

  /// Where files disagree about a token, the later one in this list wins.
  enum class Origin : std::uint8_t {
    role,  ///< Named as `eos_token` or the like, without an id. That makes it special.
    added_tokens_json,
    tokenizer_json,
    tokenizer_config_json,
  };

  /// What one place in the files says about a token.
  struct Mention {
    /// For a role, this is its place in the queue for a new id. If negative, it gets no new id.
    std::int64_t id = -1;
    Origin origin = Origin::role;
    bool special = false;
    bool lstrip = false;       ///< Swallows the spaces before it.
    bool rstrip = false;       ///< Swallows the spaces after it.
    bool single_word = false;  ///< Does not match inside a word.
    /// Matched after the text is normalized. By default, true for all but special tokens.
    std::optional<bool> normalized = std::nullopt;
  };

  using PlainEncoder = std::function<void(std::string_view)>;
  using Finder = std::function<std::optional<Token>(std::string_view)>;

  static std::uint64_t memory_bytes(const Capacity& capacity);
  explicit AddedTokens(const Capacity& capacity);

  /// Fails as `bad_model`, blaming `file`.
  void mention(std::string_view text, const Mention& mention, std::string_view file);

  /// Call once, after the last mention: makes one token of each text, and adds the new ones to
  /// `vocabulary`. `find_known` tells which are not new, where `vocabulary` cannot.
  void settle(Vocabulary& vocabulary, std::string_view folder, const Finder& find_known = {});
  /// In place of `settle`, for mentions that `list` gave, which are already in the vocabulary.
  void settle_as_mentioned();
  /// Rewrites the tokens that are matched in normalized text. `find` then takes their new texts.
  void normalize(std::span<const Normalization> steps);

  void list(const std::function<void(std::string_view text, const Mention&)>& visit) const;
  std::optional<Token> find(std::string_view text) const noexcept;
  bool is_special(Token token) const noexcept;

  /// Appends the added tokens in `text` that have this value of `normalized`, and hands each
  /// stretch between them to `encode_rest`. Special tokens count only if `special` is set.
  void encode(std::string_view text, bool normalized, bool special, std::vector<Token>& tokens,
              const PlainEncoder& encode_rest) const;

 private:
  struct StoredMention : Mention {
    std::uint32_t offset = 0;
    std::uint32_t size = 0;
  };

  std::string_view text_of(const StoredMention& entry) const noexcept;
  const StoredMention* longest_match(std::string_view text, bool normalized) const noexcept;
  void store(std::string_view text, StoredMention& entry, std::string_view file);

  Capacity capacity_;
  std::vector<char> text_;
  std::vector<StoredMention> entries_;           // Sorted by text, once settled.
  std::array<std::bitset<256>, 2> first_bytes_;  // For each value of `normalized`.
};

}  // namespace gpt2::text
