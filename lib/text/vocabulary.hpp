#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"

namespace gpt2::text {

/// The bytes of each token. Files give a token's *spelling*: one printable character for each
/// byte, such as `Ġ` for a space. All memory is taken at construction.
class Vocabulary {
 public:
  struct Capacity {
    std::size_t ids = 0;
    std::size_t spellings = 0;
    std::size_t text_bytes = 0;
  };

  static std::uint64_t memory_bytes(const Capacity& capacity);
  explicit Vocabulary(const Capacity& capacity);

  /// These fail as `bad_model`, blaming `file`. `find` does not see a token added as plain text.
  void add_spelling(std::string_view spelling, std::int64_t id, std::string_view file);
  void add_text(std::string_view text, std::int64_t id, std::string_view file);

  std::optional<Token> find(std::string_view spelling) const noexcept;
  std::optional<Token> find_bytes(std::string_view bytes) const noexcept;

  /// Empty for a token without text, or out of range.
  std::string_view bytes(Token token) const noexcept;
  int size() const noexcept { return static_cast<int>(entries_.size()); }

 private:
  struct Entry {
    std::uint32_t offset = 0;
    std::uint16_t size = 0;
    bool spelled = false;  // Else plain text, which may have the same bytes as a spelled token.
  };
  struct Key {
    std::string_view bytes;
    bool spelled;
  };
  class Spelling;

  void store(Key key, std::int64_t id, std::string_view shown, std::string_view file);
  std::size_t slot_of(Key key) const noexcept;
  std::optional<Token> find(Key key) const noexcept;

  Capacity capacity_;
  std::vector<char> text_;
  std::vector<Entry> entries_;
  std::vector<Token> slots_;  // Open addressing, by bytes.
  std::size_t spellings_ = 0;
};

}  // namespace gpt2::text
