#include "text/sentence.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::text {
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
    const Character last = last_character(text.substr(0, start));
    if (!is_word_character(last.code) && last.code != U'.') break;
    start -= last.size;
  }
  const std::string_view word = text.substr(start);
  if (std::ranges::find(titles, word) != titles.end()) return true;
  // An initial, as in "J. Smith" and "U.S. Army".
  const std::string_view letter = word.substr(word.rfind('.') + 1);
  return !letter.empty() && word != "I" && first_character(letter).size == letter.size() &&
         is_a(UTF8PROC_CATEGORY_LU, first_character(letter).code);
}

}  // namespace

bool sentence_ends(std::string_view before, std::string_view next) noexcept {
  while (!before.empty() && is_in(closers, last_character(before).code)) {
    before.remove_suffix(last_character(before).size);
  }
  if (before.empty() || next.empty()) return false;
  const char32_t last = last_character(before).code;
  const char32_t first = first_character(next).code;
  if (is_in(wide_stops, last)) return !is_in(closers, first) && !is_in(wide_stops, first);
  if (!is_in(stops, last) || !is_space(first)) return false;
  if (first == U'\n') return true;

  next.remove_prefix(first_character(next).size);
  const char32_t start = next.empty() ? 0 : first_character(next).code;
  if (is_a(UTF8PROC_CATEGORY_LL, start) || start == U'.') return false;
  return last != U'.' || !ends_in_abbreviation(before.substr(0, before.size() - 1));
}

}  // namespace gpt2::text
