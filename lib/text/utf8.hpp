#pragma once

#include <cstddef>
#include <string_view>

namespace gpt2::text {

/// What stands at the front of some bytes.
struct Character {
  enum class State { whole, unfinished, invalid };

  State state;
  std::size_t size;   ///< If not whole, the bytes that could have begun a character; at least 1.
  char32_t code = 0;  ///< Zero unless whole.
};

/// `bytes` must not be empty.
constexpr Character first_character(std::string_view bytes) noexcept {
  const unsigned lead = static_cast<unsigned char>(bytes[0]);
  if (lead < 0x80) return {Character::State::whole, 1, lead};
  if (lead < 0xC2 || lead > 0xF4) return {Character::State::invalid, 1};

  const std::size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte's range rules out overlong forms, surrogates and codes above U+10FFFF.
  unsigned lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  unsigned highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  char32_t code = lead & (0x7FU >> size);
  for (std::size_t i = 1; i < size; ++i) {
    if (i == bytes.size()) return {Character::State::unfinished, i};
    const unsigned byte = static_cast<unsigned char>(bytes[i]);
    if (byte < lowest || byte > highest) return {Character::State::invalid, i};
    code = code << 6 | (byte & 0x3F);
    lowest = 0x80;
    highest = 0xBF;
  }
  return {Character::State::whole, size, code};
}

/// `bytes` must not be empty. A last byte that ends no whole character stands alone, as invalid.
constexpr Character last_character(std::string_view bytes) noexcept {
  for (std::size_t size = 1; size <= 4 && size <= bytes.size(); ++size) {
    const Character last = first_character(bytes.substr(bytes.size() - size));
    if (last.state == Character::State::whole && last.size == size) return last;
  }
  return {Character::State::invalid, 1};
}

}  // namespace gpt2::text
