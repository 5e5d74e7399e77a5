// GPT-2 cuts a text into words before it merges bytes, by this pattern:
//   's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
// The pattern knows only characters. Here a byte that is not UTF-8 counts as punctuation.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>
#include <utility>

namespace gpt2::text {

/// The bytes in the pattern's first match: at least one. `text` must not be empty.
std::size_t first_word_size(std::string_view text) noexcept;

/// `\s`: Unicode's White_Space.
bool is_space(char32_t code) noexcept;

/// `\p{P}`.
bool is_punctuation(char32_t code) noexcept;

/// `\w`, as Unicode defines it for regular expressions.
bool is_word_character(char32_t code) noexcept;

/// Each range is its first and its last code.
bool is_within(char32_t code, std::initializer_list<std::pair<char32_t, char32_t>> ranges) noexcept;

std::string_view without_first_spaces(std::string_view text) noexcept;
std::string_view without_last_spaces(std::string_view text) noexcept;

}  // namespace gpt2::text
