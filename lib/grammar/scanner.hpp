// What the readers of patterns and of GBNF share: a place in the source, counts and escapes.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "grammar/rules.hpp"

namespace gpt2::grammar {

class Scanner {
 public:
  /// How a message names a place. An offset counts characters from 0.
  enum class Places { offsets, lines };
  static constexpr char32_t end = 0xFFFFFFFF;

  Scanner(std::string_view source, Places places);

  char32_t peek(std::size_t ahead = 0) const {
    return at + ahead < source_.size() ? source_[at + ahead] : end;
  }
  char32_t next() { return at < source_.size() ? source_[at++] : end; }
  bool sees(std::string_view word) const;
  bool take(std::string_view word);

  /// Wraps the item in the quantifier that comes next, if one does.
  std::optional<NodeId> quantified(Rules& rules, NodeId item);
  /// The character that an escape stands for, once its backslash has been taken.
  char32_t escaped();

  [[noreturn]] void refuse(std::size_t place, const std::string& problem) const;

  std::size_t at = 0;

 private:
  std::optional<int> count();
  char32_t hexadecimal(int digits, std::size_t start);

  std::u32string source_;
  Places places_;
};

inline bool is_digit(char32_t c) { return c >= '0' && c <= '9'; }
inline bool is_alphanumeric(char32_t c) {
  return is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

}  // namespace gpt2::grammar
