// Regular expressions. Engines differ on what \d, \s, \w and the dot match outside ASCII, so a text
// gets only the characters on which ECMAScript and Python agree.
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "grammar/notations.hpp"
#include "grammar/scanner.hpp"

namespace gpt2::grammar {
namespace {

/// A class has the characters in `sure` under every engine, and none beyond those in `possible`.
struct CharacterClass {
  Characters sure;
  Characters possible;

  CharacterClass negated() const { return {~possible, ~sure}; }
};

std::optional<CharacterClass> shorthand(char32_t letter) {
  const Characters beyond_ascii = {{0x80, 0x10FFFF}};
  const Characters digit = {{'0', '9'}};
  const Characters word = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
  const Characters space = {{'\t', '\r'}, {' ', ' '}};
  const Characters other_space = {
      {0x1C, 0x1F},     {0x85, 0x85},     {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
      {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
  if (letter == 'd') return CharacterClass{digit, digit | beyond_ascii};
  if (letter == 'w') return CharacterClass{word, word | beyond_ascii};
  if (letter == 's') return CharacterClass{space, space | other_space};
  if (letter == 'D' || letter == 'W' || letter == 'S') return shorthand(letter | 0x20)->negated();
  return {};
}

class RegexReader {
 public:
  RegexReader(Rules& rules, std::string_view pattern)
      : rules_(rules), in_(pattern, Scanner::Places::offsets) {}

  /// `padding` goes at each end that has no anchor.
  NodeId read(NodeId padding) {
    NodeIds alternatives;
    do {
      const bool starts = in_.take("^") || in_.take("\\A");
      const NodeId middle = sequence(0);
      const std::size_t place = in_.at;
      const bool ends = in_.take("$") || in_.take("\\Z") || in_.take("\\z");
      if (ends && !in_.sees("|") && in_.peek() != Scanner::end) refuse_anchor(place);
      NodeIds parts = {middle};
      if (!starts) parts.insert(parts.begin(), padding);
      if (!ends) parts.push_back(padding);
      alternatives.push_back(rules_.sequence(parts));
    } while (in_.take("|"));
    if (in_.peek() != Scanner::end) in_.refuse(in_.at, "this ')' closes no group");
    return rules_.choice(alternatives);
  }

 private:
  [[noreturn]] void refuse_anchor(std::size_t place) const {
    in_.refuse(place, "an anchor may stand only at an end of the pattern, outside any group");
  }

  bool sees_end_anchor() const { return in_.sees("$") || in_.sees("\\Z") || in_.sees("\\z"); }

  NodeId sequence(int nesting) {
    NodeIds parts;
    while (in_.peek() != Scanner::end && !in_.sees("|") && !in_.sees(")")) {
      if (nesting == 0 && sees_end_anchor()) break;
      NodeId item = atom(nesting);
      if (const auto repeated = in_.quantified(rules_, item)) {
        item = *repeated;
        if (in_.sees("+")) in_.refuse(in_.at, "a possessive quantifier is not supported");
        in_.take("?");  // A lazy quantifier matches the same whole texts.
      }
      parts.push_back(item);
    }
    return rules_.sequence(parts);
  }

  NodeId atom(int nesting) {
    const std::size_t start = in_.at;
    if (in_.sees("^") || in_.sees("\\A") || sees_end_anchor()) refuse_anchor(start);
    if (in_.take("(")) return group(start, nesting + 1);
    if (in_.take("[")) return rules_.characters(bracketed(start).sure);
    if (in_.take("."))
      return rules_.characters(~Characters{{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}});
    if (in_.sees("*") || in_.sees("+") || in_.sees("?") || in_.sees("{")) {
      in_.refuse(start, "this '" + to_utf8(in_.peek()) +
                            "' has nothing to repeat; for the character, put a backslash first");
    }
    if (const auto found = take_shorthand()) return rules_.characters(found->sure);
    return rules_.text(to_utf8(character()));
  }

  NodeId group(std::size_t start, int nesting) {
    if (nesting > max_nesting)
      in_.refuse(start, "groups may be nested " + std::to_string(max_nesting) + " deep at most");
    if (in_.sees("?=") || in_.sees("?!")) in_.refuse(start, "a lookahead is not supported");
    if (in_.sees("?<=") || in_.sees("?<!")) in_.refuse(start, "a lookbehind is not supported");
    if (in_.sees("?P=")) in_.refuse(start, "a backreference is not supported");
    if (in_.take("?P<") || in_.take("?<")) {
      while (is_alphanumeric(in_.peek()) || in_.sees("_")) in_.next();
      if (!in_.take(">")) in_.refuse(in_.at, "expected the '>' that ends the group's name");
    } else if (!in_.take("?:") && in_.sees("?")) {
      in_.refuse(start, "flags, and atomic or conditional groups, are not supported");
    }
    NodeIds alternatives;
    do {
      alternatives.push_back(sequence(nesting));
    } while (in_.take("|"));
    if (!in_.take(")")) in_.refuse(start, "this group is never closed");
    return rules_.choice(alternatives);
  }

  CharacterClass bracketed(std::size_t start) {
    const bool is_negated = in_.take("^");
    if (in_.sees("]")) in_.refuse(start, "this class is empty; for the character, write \\]");
    std::vector<Characters::Range> listed;
    CharacterClass set;
    while (!in_.take("]")) {
      const std::size_t place = in_.at;
      if (in_.peek() == Scanner::end) in_.refuse(start, "this class is never closed");
      if (in_.sees("[:")) in_.refuse(place, "a POSIX class is not supported");
      if (const auto found = take_shorthand()) {
        set = {set.sure | found->sure, set.possible | found->possible};
        continue;
      }
      const char32_t low = character();
      const bool is_range = in_.peek(1) != ']' && in_.peek(1) != Scanner::end && in_.take("-");
      const char32_t high = is_range ? character() : low;
      if (low > high) in_.refuse(place, "this range runs backwards");
      listed.emplace_back(low, high);
    }
    const Characters exact(std::move(listed));
    set = {set.sure | exact, set.possible | exact};
    return is_negated ? set.negated() : set;
  }

  std::optional<CharacterClass> take_shorthand() {
    auto found = in_.sees("\\") ? shorthand(in_.peek(1)) : std::nullopt;
    if (found) in_.at += 2;
    return found;
  }

  char32_t character() { return in_.take("\\") ? in_.escaped() : in_.next(); }

  Rules& rules_;
  Scanner in_;
};

}  // namespace

NodeId read_regex(Rules& rules, std::string_view pattern) {
  return RegexReader(rules, pattern).read(rules.text(""));
}

NodeId read_regex_for_search(Rules& rules, std::string_view pattern) {
  const NodeId any_text = rules.repeat(rules.characters(Characters::all()), 0, unbounded);
  return RegexReader(rules, pattern).read(any_text);
}

}  // namespace gpt2::grammar
