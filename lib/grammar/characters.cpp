#include "grammar/characters.hpp"

#include <algorithm>
#include <bit>
#include <cstddef>

namespace gpt2::grammar {

Characters::Characters(std::vector<Range> ranges) {
  std::sort(ranges.begin(), ranges.end());
  for (const Range& range : ranges) {
    if (!ranges_.empty() && range.first <= ranges_.back().second + 1) {
      ranges_.back().second = std::max(ranges_.back().second, range.second);
    } else {
      ranges_.push_back(range);
    }
  }
}

Characters Characters::operator|(const Characters& other) const {
  std::vector<Range> both = ranges_;
  both.insert(both.end(), other.ranges_.begin(), other.ranges_.end());
  return Characters(std::move(both));
}

Characters Characters::operator~() const {
  Characters rest;
  char32_t next = 0;
  for (const auto& [low, high] : ranges_) {
    if (next < low) rest.ranges_.emplace_back(next, low - 1);
    next = high + 1;
  }
  if (next <= last) rest.ranges_.emplace_back(next, last);
  return rest;
}

bool Characters::contains(char32_t code) const {
  const auto range = std::partition_point(ranges_.begin(), ranges_.end(),
                                          [&](const Range& each) { return each.second < code; });
  return range != ranges_.end() && range->first <= code;
}

int Characters::count() const {
  int count = 0;
  for (const auto& [low, high] : ranges_) count += static_cast<int>(high - low) + 1;
  return count;
}

std::string to_utf8(char32_t code) {
  if (code < 0x80) return {static_cast<char>(code)};
  const int size = code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  std::string bytes(size, '\0');
  for (int i = size - 1; i > 0; --i, code >>= 6) bytes[i] = static_cast<char>(0x80 | (code & 0x3F));
  bytes[0] = static_cast<char>((0xFF00 >> size) | code);
  return bytes;
}

std::optional<char32_t> take_character(std::string_view& text) {
  if (text.empty()) return {};
  const auto lead = static_cast<unsigned char>(text[0]);
  const int ones = std::countl_one(lead);
  const std::size_t size = std::max(ones, 1);
  if (size > 4 || size > text.size()) return {};
  char32_t code = lead & (0x7F >> ones);
  for (std::size_t i = 1; i < size; ++i) code = code << 6 | (text[i] & 0x3F);
  // Encoding it again catches overlong forms and wrong continuation bytes.
  const bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (is_surrogate || code > 0x10FFFF || to_utf8(code) != text.substr(0, size)) return {};
  text.remove_prefix(size);
  return code;
}

std::u32string characters_of(std::string_view text) {
  std::u32string codes;
  while (const auto code = take_character(text)) codes += *code;
  return codes;
}

}  // namespace gpt2::grammar
