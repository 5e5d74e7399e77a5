// Each part of a pattern is turned into the set of the subject's substrings that it matches.
#include "formats/encodings/pattern.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <bitset>
#include <charconv>
#include <cstdint>

namespace gpt2::formats {
namespace {

/// Bit `end` of item `start` is set if the text from `start` to `end` matches.
using Spans = std::array<std::uint32_t, max_subject_bytes + 1>;
using Letters = std::bitset<256>;

Spans followed_by(const Spans& first, const Spans& second) {
  Spans both{};
  for (std::size_t start = 0; start < first.size(); ++start) {
    for (std::uint32_t ends = first[start]; ends != 0; ends &= ends - 1) {
      both[start] |= second[std::countr_zero(ends)];
    }
  }
  return both;
}

Spans either(Spans one, const Spans& other) {
  for (std::size_t start = 0; start < one.size(); ++start) one[start] |= other[start];
  return one;
}

Letters letters_from(unsigned char first, unsigned char last) {
  Letters letters;
  for (std::size_t letter = first; letter <= last; ++letter) letters.set(letter);
  return letters;
}

class PatternReader {
 public:
  PatternReader(std::string_view pattern, std::string_view subject)
      : rest_(pattern), subject_(subject) {}

  std::optional<bool> matches() {
    const Spans spans = alternatives(0);
    if (!valid_ || !rest_.empty()) return std::nullopt;
    return (spans[0] >> subject_.size() & 1U) != 0;
  }

 private:
  static constexpr int max_depth = 16;
  /// More repeats than this match nothing new in so short a subject.
  static constexpr std::size_t max_repeats = max_subject_bytes + 1;

  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  unsigned char next() {
    if (rest_.empty()) return refuse<unsigned char>();
    const char letter = rest_.front();
    rest_.remove_prefix(1);
    return static_cast<unsigned char>(letter);
  }

  template <class Result = Spans>
  Result refuse() {
    valid_ = false;
    rest_ = {};
    return {};
  }

  /// The empty spans at the places where `holds`.
  template <class Test>
  Spans empty_where(const Test& holds) const {
    Spans spans{};
    for (std::size_t at = 0; at <= subject_.size(); ++at) spans[at] = holds(at) ? 1U << at : 0;
    return spans;
  }

  Spans empty() const {
    return empty_where([](std::size_t /*at*/) { return true; });
  }

  Spans one_of(const Letters& letters) const {
    Spans spans{};
    for (std::size_t at = 0; at < subject_.size(); ++at) {
      if (letters[static_cast<unsigned char>(subject_[at])]) spans[at] = 2U << at;
    }
    return spans;
  }

  Spans alternatives(int depth) {
    if (depth > max_depth) return refuse();
    Spans any{};
    do {
      Spans sequence = empty();
      while (!rest_.empty() && rest_.front() != '|' && rest_.front() != ')') {
        sequence = followed_by(sequence, repeated(atom(depth)));
      }
      any = either(any, sequence);
    } while (take("|"));
    return any;
  }

  Spans group(int depth) {
    const bool ahead = take("?=");
    const bool not_ahead = !ahead && take("?!");
    if (!ahead && !not_ahead) take("?:");
    const Spans inner = alternatives(depth + 1);
    if (!take(")")) return refuse();
    if (!ahead && !not_ahead) return inner;
    return empty_where([&](std::size_t at) { return (inner[at] != 0) == ahead; });
  }

  Spans atom(int depth) {
    const unsigned char letter = next();
    if (letter == '(') return group(depth);
    if (letter == '^') return empty_where([](std::size_t at) { return at == 0; });
    if (letter == '$') return empty_where([&](std::size_t at) { return at == subject_.size(); });
    if (letter == '.') return one_of(Letters().set());
    if (letter == '[') return one_of(letter_class());
    if (letter == '*' || letter == '+' || letter == '?' || letter == '{') return refuse();
    return one_of(letter == '\\' ? escaped() : Letters().set(letter));
  }

  Letters escaped() {
    const Letters digits = letters_from('0', '9');
    const Letters word = (digits | letters_from('a', 'z') | letters_from('A', 'Z')).set('_');
    const unsigned char letter = next();
    if (letter == 'd' || letter == 'D') return letter == 'd' ? digits : ~digits;
    if (letter == 'w' || letter == 'W') return letter == 'w' ? word : ~word;
    return word[letter] && letter != '_' ? refuse<Letters>() : Letters().set(letter);
  }

  Letters letter_class() {
    const bool negated = take("^");
    Letters letters;
    do {
      const unsigned char first = next();
      if (first == '\\') {
        letters |= escaped();
        if (rest_.starts_with('-') && !rest_.starts_with("-]")) refuse();
      } else {
        const unsigned char last = !rest_.starts_with("-]") && take("-") ? next() : first;
        if (last < first || last == '\\') refuse();
        letters |= letters_from(first, last);
      }
    } while (valid_ && !take("]"));
    return negated ? ~letters : letters;
  }

  std::size_t count(std::size_t otherwise) {
    std::size_t number = otherwise;
    const char* end = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number).ptr;
    rest_.remove_prefix(end - rest_.data());
    return std::min(number, max_repeats);
  }

  Spans repeated(const Spans& once) {
    std::size_t least = 0;
    std::size_t most = max_repeats;
    if (take("+")) {
      least = 1;
    } else if (take("?")) {
      most = 1;
    } else if (take("{")) {
      if (rest_.starts_with('}')) return refuse();
      least = count(0);
      most = take(",") ? count(max_repeats) : least;
      if (!take("}") || most < least) return refuse();
    } else if (!take("*")) {
      return once;
    }
    take("?");  // A lazy repeat matches the same texts.

    Spans all{};
    Spans power = empty();
    for (std::size_t times = 0; times <= most && power != Spans{}; ++times) {
      if (times >= least) all = either(all, power);
      power = followed_by(power, once);
    }
    return all;
  }

  std::string_view rest_;
  std::string_view subject_;
  bool valid_ = true;
};

}  // namespace

std::optional<bool> full_match(std::string_view pattern, std::string_view subject) {
  if (subject.size() > max_subject_bytes) return std::nullopt;
  return PatternReader(pattern, subject).matches();
}

}  // namespace gpt2::formats
