#include "grammar/scanner.hpp"

#include <algorithm>

namespace gpt2::grammar {

Scanner::Scanner(std::string_view source, Places places) : places_(places) {
  while (const auto code = take_character(source)) source_ += *code;
  if (!source.empty()) refuse(source_.size(), "this is not valid UTF-8");
}

bool Scanner::sees(std::string_view word) const {
  for (std::size_t i = 0; i < word.size(); ++i) {
    if (peek(i) != static_cast<char32_t>(word[i])) return false;
  }
  return true;
}

bool Scanner::take(std::string_view word) {
  if (!sees(word)) return false;
  at += word.size();
  return true;
}

std::optional<int> Scanner::count() {
  // GBNF allows spaces here. In a pattern, other engines would read the whole count as plain text.
  const bool allows_spaces = places_ == Places::lines;
  while (allows_spaces && peek() == ' ') ++at;
  const std::size_t start = at;
  std::optional<int> value;
  while (is_digit(peek())) {
    value = value.value_or(0) * 10 + static_cast<int>(next() - '0');
    if (*value > max_count) refuse(start, "a count may be at most " + std::to_string(max_count));
  }
  while (allows_spaces && peek() == ' ') ++at;
  return value;
}

std::optional<NodeId> Scanner::quantified(Rules& rules, NodeId item) {
  const std::size_t start = at;
  if (take("*")) return rules.repeat(item, 0, unbounded);
  if (take("+")) return rules.repeat(item, 1, unbounded);
  if (take("?")) return rules.optional(item);
  if (!take("{")) return {};
  const std::optional<int> min = count();
  const int max = take(",") ? count().value_or(unbounded) : min.value_or(0);
  if (!min || !take("}")) refuse(start, "expected a count such as {2}, {2,} or {0,5}");
  if (*min > max) refuse(start, "the first count is greater than the second");
  return rules.repeat(item, *min, max);
}

char32_t Scanner::hexadecimal(int digits, std::size_t start) {
  char32_t code = 0;
  for (int i = 0; i < digits; ++i) {
    const char32_t digit = next();
    const char32_t letter = digit | 0x20;
    if (!is_digit(digit) && (letter < 'a' || letter > 'f'))
      refuse(start, "this escape takes " + std::to_string(digits) + " hexadecimal digits");
    code = code * 16 + (is_digit(digit) ? digit - '0' : letter - 'a' + 10);
  }
  if (!Characters::all().contains(code))
    refuse(start, "this escape is a surrogate or beyond Unicode; write the character itself");
  return code;
}

char32_t Scanner::escaped() {
  const std::size_t start = at - 1;
  const char32_t code = next();
  switch (code) {
    case 'f':
      return '\f';
    case 'n':
      return '\n';
    case 'r':
      return '\r';
    case 't':
      return '\t';
    case 'v':
      return '\v';
    case 'x':
      return hexadecimal(2, start);
    case 'u':
      return hexadecimal(4, start);
    case 'U':
      return hexadecimal(8, start);
    case end:
      refuse(start, "nothing follows this backslash");
    default:
      break;
  }
  if (!is_alphanumeric(code)) return code;
  const char* kind = "the escape";
  if (is_digit(code) || code == 'k') kind = "the backreference";
  if (code == 'b' || code == 'B') kind = "the word boundary";
  if (code == 'p' || code == 'P') kind = "the Unicode property";
  refuse(start, kind + (" \\" + to_utf8(code)) + " is not supported");
}

void Scanner::refuse(std::size_t place, const std::string& problem) const {
  if (places_ == Places::offsets)
    throw Refusal("at offset " + std::to_string(place) + " of the pattern: " + problem);
  const std::u32string_view before = std::u32string_view(source_).substr(0, place);
  const auto line = std::count(before.begin(), before.end(), U'\n') + 1;
  const std::size_t column = place - (before.rfind(U'\n') + 1) + 1;
  throw Refusal("at line " + std::to_string(line) + ", column " + std::to_string(column) +
                " of the grammar: " + problem);
}

}  // namespace gpt2::grammar
