#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"
#include "text/recipe.hpp"

namespace gpt2::text {

/// The bytes of each token. Files give a token's *spelling*, which depends on the model: " the" is
/// `Ġthe` in byte-level BPE, `▁the` with Metaspace, and `the` in WordPiece, where "the" is `##the`.
/// All memory is taken at construction.
class Vocabulary {
 public:
  struct Capacity {
    std::size_t ids = 0;
    std::size_t spellings = 0;
    std::size_t text_bytes = 0;
  };

  /// Tokens of different forms may have the same bytes.
  enum class Form : std::uint8_t {
    plain,  ///< An added token, or one that its model cannot spell.
    spelled,
    byte,  ///< `<0x41>` and the like, with `byte_fallback`.
  };

  struct Key {
    std::string_view bytes;
    Form form;
  };

  static std::uint64_t memory_bytes(const Capacity& capacity);
  Vocabulary(const Recipe& recipe, const Capacity& capacity);

  /// These fail as `bad_model`, blaming `file`. Only WordPiece may have a spelling twice, and
  /// `find` then gives the later token. `find` does not see a token added as text.
  void add_spelling(std::string_view spelling, std::int64_t id, std::string_view file);
  void add_text(std::string_view text, std::int64_t id, std::string_view file);
  /// Adds what `key` gave. `find` sees it if it is not plain, and the capacity has spellings.
  void add_key(Key key, std::int64_t id, std::string_view file);

  std::optional<Token> find(std::string_view spelling) const noexcept;
  std::optional<Token> find(Key key) const noexcept;
  std::optional<Token> find_bytes(std::string_view bytes) const noexcept {
    return find({bytes, Form::spelled});
  }

  /// Empty for a token without text, or out of range.
  std::string_view bytes(Token token) const noexcept;
  /// `token` must be in range.
  Key key(Token token) const noexcept { return {bytes(token), entries_[std::size_t(token)].form}; }
  int size() const noexcept { return static_cast<int>(entries_.size()); }

 private:
  struct StoredToken {
    std::uint32_t offset = 0;
    std::uint16_t size = 0;
    Form form = Form::plain;
  };
  class Spelling;

  void store(Key key, std::int64_t id, std::string_view shown, std::string_view file);
  void index(Key key, std::int64_t id, std::string_view shown, std::string_view file);
  std::size_t slot_of(Key key) const noexcept;

  Recipe::Model model_;
  bool byte_fallback_;
  std::string continuation_;
  Capacity capacity_;
  std::vector<char> text_;
  std::vector<StoredToken> entries_;
  std::vector<Token> slots_;  // Open addressing, by key.
  std::size_t spellings_ = 0;
};

}  // namespace gpt2::text
