// Sets of characters, and UTF-8.
#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gpt2::grammar {

class Characters {
 public:
  using Range = std::pair<char32_t, char32_t>;  ///< Both ends belong to it.

  Characters() = default;
  Characters(std::initializer_list<Range> ranges) : Characters(std::vector<Range>(ranges)) {}
  explicit Characters(std::vector<Range> ranges);

  static Characters one(char32_t code) { return Characters({Range{code, code}}); }
  /// All that UTF-8 can encode, which leaves out the surrogates.
  static Characters all() { return {{0, 0xD7FF}, {0xE000, last}}; }

  Characters operator|(const Characters& other) const;
  Characters operator&(const Characters& other) const { return ~(~*this | ~other); }
  Characters operator~() const;

  bool contains(char32_t code) const;
  int count() const;
  /// In order, and none touches another.
  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  static constexpr char32_t last = 0x10FFFF;

  std::vector<Range> ranges_;
};

std::string to_utf8(char32_t code);
/// Removes the first character. Gives nothing, and removes nothing, unless it is valid UTF-8.
std::optional<char32_t> take_character(std::string_view& text);
/// The characters up to the end, or up to the first byte that is not valid UTF-8.
std::u32string characters_of(std::string_view text);

}  // namespace gpt2::grammar
