#include "files/utf8.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "terminal/failure.hpp"

namespace cli {
namespace {

const utf8proc_uint8_t* utf8_bytes(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

/// Takes the first character off `text`. Where none starts, it takes one byte and returns -1.
utf8proc_int32_t take_character(std::string_view& text) {
  utf8proc_int32_t code_point = -1;
  const utf8proc_ssize_t size = utf8proc_iterate(utf8_bytes(text), std::ssize(text), &code_point);
  text.remove_prefix(size > 0 ? static_cast<std::size_t>(size) : 1);
  return code_point;
}

const char* why_not_text(std::string_view text) {
  // Unmarked UTF-16 in Cyrillic, Greek or Arabic is valid UTF-8, but half of it is control bytes.
  const auto controls = std::count_if(text.begin(), text.end(), [](unsigned char byte) {
    return byte < '\t' || (byte > '\r' && byte < ' ');
  });
  if (text.find('\0') != std::string_view::npos ||
      (controls > 1 && 5 * controls >= 2 * std::ssize(text))) {
    return "it is binary, or UTF-16 without a byte-order mark";
  }
  while (!text.empty()) {
    if (take_character(text) >= 0) continue;
    return "it is in a legacy code page such as Windows-1252, in UTF-16 without a byte-order mark, "
           "or damaged";
  }
  return nullptr;
}

}  // namespace

void check_text(std::string_view text, std::string_view place) {
  if (const char* reason = why_not_text(text)) {
    fail(ErrorCode::invalid_input, "{}{}this is not UTF-8 text: {}; save it as UTF-8", place,
         place.empty() ? "" : ": ", reason);
  }
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const char* start = text.data();
    const utf8proc_int32_t code_point = take_character(text);
    if (code_point < 0) {
      shown += "\xEF\xBF\xBD";
    } else if (utf8proc_category(code_point) == UTF8PROC_CATEGORY_CC && code_point != '\n' &&
               code_point != '\t') {
      shown += fmt::format("\\u{:04x}", code_point);
    } else {
      shown.append(start, text.data());
    }
  }
  return shown;
}

std::string case_folded(std::string_view text) {
  utf8proc_uint8_t* folded = nullptr;
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_CASEFOLD | UTF8PROC_DECOMPOSE);
  const utf8proc_ssize_t size = utf8proc_map(utf8_bytes(text), std::ssize(text), &folded, options);
  const std::unique_ptr<void, void (*)(void*)> owner(folded, std::free);
  return size < 0 ? std::string(text) : std::string(folded, folded + size);
}

}  // namespace cli
