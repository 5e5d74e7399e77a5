#include "sampling/text_ends.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "sampling/distribution.hpp"
#include "text/codec.hpp"
#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::sampling {
namespace {

constexpr std::u32string_view stops = U".!?…";
constexpr std::u32string_view wide_stops = U"。！？";  // No space follows these.
constexpr std::u32string_view closers = U"\"')]»’”」』）";

bool is_in(std::u32string_view set, char32_t code) { return set.find(code) != set.npos; }

bool is_a(utf8proc_category_t category, char32_t code) {
  return utf8proc_category(static_cast<std::int32_t>(code)) == category;
}

/// `text` is what stands before a full stop.
bool ends_in_abbreviation(std::string_view text) {
  constexpr auto titles = std::to_array<std::string_view>(
      {"Capt", "Col", "Dr", "Gen", "Gov", "Lt", "Mr", "Mrs", "Ms", "Mt", "Prof", "Rep", "Rev",
       "Sen", "Sgt", "St", "e.g", "i.e", "vs"});
  std::size_t start = text.size();
  while (start > 0) {
    const text::Character last = text::last_character(text.substr(0, start));
    if (!text::is_word_character(last.code) && last.code != U'.') break;
    start -= last.size;
  }
  const std::string_view word = text.substr(start);
  if (std::ranges::find(titles, word) != titles.end()) return true;
  // An initial, as in "J. Smith" and "U.S. Army".
  const std::string_view letter = word.substr(word.rfind('.') + 1);
  return !letter.empty() && word != "I" && text::first_character(letter).size == letter.size() &&
         is_a(UTF8PROC_CATEGORY_LU, text::first_character(letter).code);
}

}  // namespace

bool sentence_ends(std::string_view before, std::string_view next) noexcept {
  while (!before.empty() && is_in(closers, text::last_character(before).code)) {
    before.remove_suffix(text::last_character(before).size);
  }
  if (before.empty() || next.empty()) return false;
  const char32_t last = text::last_character(before).code;
  const char32_t first = text::first_character(next).code;
  if (is_in(wide_stops, last)) return !is_in(closers, first) && !is_in(wide_stops, first);
  if (!is_in(stops, last) || !text::is_space(first)) return false;
  if (first == U'\n') return true;

  next.remove_prefix(text::first_character(next).size);
  const char32_t start = next.empty() ? 0 : text::first_character(next).code;
  if (is_a(UTF8PROC_CATEGORY_LL, start) || start == U'.') return false;
  return last != U'.' || !ends_in_abbreviation(before.substr(0, before.size() - 1));
}

void FirstWord::push(std::string_view bytes) noexcept {
  if (ended_) return;
  std::array<char, text::StreamDecoder::max_output(text::max_token_bytes)> buffer;
  std::string_view whole(buffer.data(), decoder_.push(bytes, buffer));
  while (!whole.empty() && !ended_) {
    const text::Character next = text::first_character(whole);
    push(next.code);
    whole.remove_prefix(next.size);
  }
}

void FirstWord::push(char32_t code) noexcept {
  if (text::is_word_character(code)) {
    hash_ = random_bits({hash_, std::uint64_t{after_apostrophe_}, code}) + 1;
    after_apostrophe_ = false;
    ended_ = utf8proc_charwidth(static_cast<std::int32_t>(code)) == 2;
  } else if (started()) {
    ended_ = after_apostrophe_ || !is_in(U"'’", code);
    after_apostrophe_ = true;
  }
}

bool FirstWord::ends_before(std::string_view bytes) const noexcept {
  FirstWord longer = *this;
  longer.push(bytes);
  return longer.ended_ && longer.hash_ == hash_;
}

}  // namespace gpt2::sampling
