#include "files/utf8.hpp"

#include <array>
#include <bit>
#include <iomanip>
#include <optional>

#include "terminal/format.hpp"

namespace cli {
namespace {

/// The least code point that takes 2, 3 and 4 bytes.
constexpr std::array<char32_t, 3> least = {0x80, 0x800, 0x10000};

/// Takes the first character off `text`, or one byte where that starts none.
std::optional<char32_t> take_character(std::string_view& text) {
  const auto lead = static_cast<unsigned char>(text.front());
  text.remove_prefix(1);
  if (lead < 0x80) return lead;

  const auto more = static_cast<std::size_t>(std::countl_one(lead) - 1);
  if (more < 1 || more > 3 || more > text.size()) return {};
  char32_t code_point = lead & (0x3FU >> more);
  for (const char next : text.substr(0, more)) {
    const auto byte = static_cast<unsigned char>(next);
    if ((byte & 0xC0U) != 0x80) return {};
    code_point = (code_point << 6U) | (byte & 0x3FU);
  }
  const bool surrogate = code_point >= 0xD800 && code_point < 0xE000;
  if (code_point < least.at(more - 1) || code_point > 0x10FFFF || surrogate) return {};
  text.remove_prefix(more);
  return code_point;
}

bool is_control(char32_t code_point) {
  if (code_point == '\n' || code_point == '\t') return false;
  return code_point < 0x20 || (code_point >= 0x7F && code_point < 0xA0);
}

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    if (!take_character(text)) return false;
  }
  return true;
}

void append_utf8(std::string& text, char32_t code_point) {
  unsigned more = 0;
  while (more < least.size() && code_point >= least.at(more)) ++more;
  const unsigned lead = more == 0 ? 0 : 0xFF80U >> more;
  text += static_cast<char>(lead | (code_point >> (6 * more)));
  while (more-- > 0) text += static_cast<char>(0x80U | ((code_point >> (6 * more)) & 0x3FU));
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const char32_t code_point = take_character(text).value_or(0xFFFD);
    if (is_control(code_point)) {
      shown += concat("\\u", std::hex, std::setfill('0'), std::setw(4), unsigned{code_point});
    } else {
      append_utf8(shown, code_point);
    }
  }
  return shown;
}

}  // namespace cli
