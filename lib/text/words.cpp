#include "text/words.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "text/utf8.hpp"

namespace gpt2::text {
namespace {

enum class Kind : std::uint8_t { other, letter, number, space };

constexpr auto ascii_kinds = [] {
  std::array<Kind, 128> kinds{};
  for (std::size_t c = 'a'; c <= 'z'; ++c) kinds[c] = kinds[c - 'a' + 'A'] = Kind::letter;
  for (std::size_t c = '0'; c <= '9'; ++c) kinds[c] = Kind::number;
  for (std::size_t c = '\t'; c <= '\r'; ++c) kinds[c] = Kind::space;
  kinds[' '] = Kind::space;
  return kinds;
}();

utf8proc_category_t category_of(char32_t code) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(code));
}

Kind kind_of(char32_t code) {
  if (code < ascii_kinds.size()) return ascii_kinds[code];
  if (code == 0x85) return Kind::space;  // Next line: the one control beyond ASCII that is a space.
  const utf8proc_category_t category = category_of(code);
  if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO) return Kind::letter;
  if (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO) return Kind::number;
  if (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP) return Kind::space;
  return Kind::other;
}

std::size_t contraction_size(std::string_view text) {
  if (text.front() != '\'') return 0;
  for (const std::string_view contraction : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
    if (text.starts_with(contraction)) return contraction.size();
  }
  return 0;
}

}  // namespace

std::size_t first_word_size(std::string_view text) noexcept {
  if (const std::size_t size = contraction_size(text); size > 0) return size;

  // One plain space joins whatever follows it.
  std::size_t end = text.size() > 1 && text.front() == ' ' ? 1 : 0;
  std::size_t last_start = 0;
  const Kind kind = kind_of(first_character(text.substr(end)).code);
  while (end < text.size()) {
    const Character next = first_character(text.substr(end));
    if (kind_of(next.code) != kind) {
      // A run of spaces leaves its last one to the next word, unless that is its only one.
      return kind == Kind::space && last_start > 0 ? last_start : end;
    }
    last_start = end;
    end += next.size;
  }
  return end;
}

bool is_space(char32_t code) noexcept { return kind_of(code) == Kind::space; }

bool is_punctuation(char32_t code) noexcept {
  const utf8proc_category_t category = category_of(code);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

bool is_word_character(char32_t code) noexcept {
  const bool joiner = is_within(code, {{0x200C, 0x200D}});
  const bool enclosed_letter = is_within(
      code, {{0x24B6, 0x24E9}, {0x1F130, 0x1F149}, {0x1F150, 0x1F169}, {0x1F170, 0x1F189}});
  const utf8proc_category_t category = category_of(code);
  // From LU to NL lie the letters, the marks, the digits and the letter-like numbers.
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
         category == UTF8PROC_CATEGORY_PC || joiner || enclosed_letter;
}

bool is_within(char32_t code,
               std::initializer_list<std::pair<char32_t, char32_t>> ranges) noexcept {
  return std::ranges::any_of(
      ranges, [code](auto range) { return code >= range.first && code <= range.second; });
}

std::string_view without_first_spaces(std::string_view text) noexcept {
  while (!text.empty()) {
    const Character first = first_character(text);
    if (!is_space(first.code)) break;
    text.remove_prefix(first.size);
  }
  return text;
}

std::string_view without_last_spaces(std::string_view text) noexcept {
  while (!text.empty()) {
    const Character last = last_character(text);
    if (!is_space(last.code)) break;
    text.remove_suffix(last.size);
  }
  return text;
}

}  // namespace gpt2::text
