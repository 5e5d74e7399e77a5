#include "sampling/word_ban.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/failure.hpp"
#include "text/codec.hpp"
#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::sampling {
namespace {

/// Through upper case, so that a final sigma meets the others. A typed apostrophe meets a printed.
char32_t fold(char32_t code) {
  if (code == U'’') return U'\'';
  return static_cast<char32_t>(utf8proc_tolower(utf8proc_toupper(static_cast<std::int32_t>(code))));
}

/// Wide characters are of scripts that put no spaces between words.
bool joins(char32_t code) {
  return text::is_word_character(code) && utf8proc_charwidth(static_cast<std::int32_t>(code)) < 2;
}

bool is_boundary(std::u32string_view text, std::size_t at) {
  return at == 0 || at == text.size() || !joins(text[at - 1]) || !joins(text[at]);
}

std::u32string folded(std::string_view word) {
  // People who know the tokenizer give a word with its space.
  word.remove_prefix(std::min(word.size(), word.find_first_not_of(' ')));
  word = word.substr(0, word.find_last_not_of(' ') + 1);
  std::u32string codes;
  while (!word.empty()) {
    const text::Character next = text::first_character(word);
    if (next.state != text::Character::State::whole) {
      fail(ErrorCode::invalid_input, "a banned word is not valid UTF-8");
    }
    codes += fold(next.code);
    word.remove_prefix(next.size);
  }
  if (codes.empty() || codes.size() > WordBan::max_characters) {
    fail(ErrorCode::invalid_input, "a banned word has {} characters, but must have from 1 to {}",
         codes.size(), WordBan::max_characters);
  }
  return codes;
}

}  // namespace

WordBan::WordBan(std::span<const std::string> words) {
  if (words.size() > max_words) {
    fail(ErrorCode::invalid_input, "{} words are banned, and the limit is {}", words.size(),
         max_words);
  }
  words_.reserve(words.size());
  for (const std::string& word : words) {
    longest_ = std::max(longest_, words_.emplace_back(folded(word)).size());
  }
  std::ranges::sort(words_);
}

std::uint64_t WordBan::memory_bytes() const {
  constexpr std::uint64_t allocation_bytes = 32;
  std::uint64_t bytes = words_.capacity() * sizeof(std::u32string);
  for (const std::u32string& word : words_) bytes += allocation_bytes + 4 * word.capacity();
  return bytes;
}

bool WordBan::completes(std::string_view before, std::string_view bytes) const noexcept {
  if (words_.empty()) return false;
  // A character may lie across the two, so they are joined first.
  std::array<char, lookback_bytes + text::max_token_bytes> joined;
  before = before.substr(before.size() - std::min(before.size(), 4 * (longest_ + 1)));
  const std::size_t old_bytes = before.copy(joined.data(), before.size());
  const std::string_view all(joined.data(),
                             old_bytes + bytes.copy(&joined[old_bytes], text::max_token_bytes));

  std::array<char32_t, lookback_bytes + text::max_token_bytes> codes;
  std::size_t count = 0;
  std::size_t old_count = 0;
  for (std::size_t at = 0; at < all.size();) {
    const text::Character next = text::first_character(all.substr(at));
    codes[count++] = fold(next.code);
    at += next.size;
    if (at <= old_bytes) old_count = count;
  }

  const std::u32string_view text(codes.data(), count);
  for (std::size_t end = old_count + 1; end <= count; ++end) {
    if (!is_boundary(text, end)) continue;
    for (std::size_t start = end - std::min(end, longest_); start < end; ++start) {
      if (is_boundary(text, start) &&
          std::binary_search(words_.begin(), words_.end(), text.substr(start, end - start))) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace gpt2::sampling
