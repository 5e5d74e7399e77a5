// GBNF, llama.cpp's notation for grammars.
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "grammar/notations.hpp"
#include "grammar/scanner.hpp"

namespace gpt2::grammar {
namespace {

class GbnfReader {
 public:
  GbnfReader(Rules& rules, std::string_view source)
      : rules_(rules), in_(source, Scanner::Places::lines) {}

  NodeId read() {
    if (in_.peek() == 0xFEFF) in_.next();  // Windows editors put this mark first in a file.
    for (skip_space(); in_.peek() != Scanner::end;) {
      const std::size_t start = in_.at;
      if (!sees_definition())
        in_.refuse(start, "expected a rule, as in: root ::= \"yes\" | \"no\"");
      const NodeId rule = take_rule();
      if (!rules_[rule].parts.empty())
        in_.refuse(start, "the rule '" + rules_[rule].text + "' is defined twice");
      skip_space();
      in_.take("::=");
      rules_.define(rule, choice(0));
    }
    for (const auto& [name, named] : names_) {
      if (rules_[named.rule].parts.empty())
        in_.refuse(named.place, "the rule '" + name + "' is not defined");
    }
    if (!names_.contains("root")) throw Refusal("the grammar has no rule named 'root'");
    return names_.at("root").rule;
  }

 private:
  struct Named {
    NodeId rule;
    std::size_t place;
  };

  void skip_space() {
    for (bool in_comment = false; in_.peek() != Scanner::end; in_.next()) {
      const char32_t c = in_.peek();
      in_comment = c == '#' || (in_comment && c != '\n' && c != '\r');
      if (!in_comment && c != ' ' && c != '\t' && c != '\r' && c != '\n') return;
    }
  }

  std::string take_name() {
    std::string name;
    while (is_alphanumeric(in_.peek()) || in_.sees("-") || in_.sees("_"))
      name += static_cast<char>(in_.next());
    return name;
  }

  bool sees_definition() {
    const std::size_t start = in_.at;
    const bool has_name = !take_name().empty();
    skip_space();
    const bool defines = has_name && in_.sees("::=");
    in_.at = start;
    return defines;
  }

  NodeId take_rule() {
    const std::size_t start = in_.at;
    const std::string name = take_name();
    if (name.empty()) in_.refuse(start, "expected a string, a class, a group or a rule's name");
    if (!names_.contains(name)) names_[name] = {rules_.declare(name), start};
    return names_[name].rule;
  }

  NodeId choice(int nesting) {
    NodeIds alternatives;
    do {
      NodeIds parts;
      skip_space();
      while (in_.peek() != Scanner::end && !in_.sees("|") && !in_.sees(")") && !sees_definition()) {
        parts.push_back(atom(nesting));
        skip_space();
        while (const auto repeated = in_.quantified(rules_, parts.back())) {
          parts.back() = *repeated;
          skip_space();
        }
      }
      alternatives.push_back(rules_.sequence(parts));
    } while (in_.take("|"));
    return rules_.choice(alternatives);
  }

  NodeId atom(int nesting) {
    const std::size_t start = in_.at;
    if (in_.sees("<") || in_.sees("!<")) in_.refuse(start, "naming a token is not supported");
    if (in_.take(".")) return rules_.characters(Characters::all());
    if (in_.take("[")) return bracketed(start);
    if (in_.take("\"")) {
      std::string text;
      while (!in_.take("\"")) text += to_utf8(character(start));
      return rules_.text(std::move(text));
    }
    if (!in_.take("(")) return take_rule();
    if (nesting == max_nesting)
      in_.refuse(start, "groups may be nested " + std::to_string(max_nesting) + " deep at most");
    const NodeId inner = choice(nesting + 1);
    if (!in_.take(")")) in_.refuse(start, "this group is never closed");
    return inner;
  }

  NodeId bracketed(std::size_t start) {
    const bool is_negated = in_.take("^");
    std::vector<Characters::Range> ranges;
    while (!in_.take("]")) {
      const std::size_t place = in_.at;
      const char32_t low = character(start);
      const char32_t high = in_.peek(1) != ']' && in_.take("-") ? character(start) : low;
      if (low > high) in_.refuse(place, "this range runs backwards");
      ranges.emplace_back(low, high);
    }
    const Characters set(std::move(ranges));
    return rules_.characters(is_negated ? ~set : set);
  }

  /// Inside the string or class that opened at `start`.
  char32_t character(std::size_t start) {
    if (in_.peek() == Scanner::end) in_.refuse(start, "this string or class is never closed");
    return in_.take("\\") ? in_.escaped() : in_.next();
  }

  Rules& rules_;
  Scanner in_;
  std::map<std::string, Named> names_;
};

}  // namespace

NodeId read_gbnf(Rules& rules, std::string_view source) { return GbnfReader(rules, source).read(); }

}  // namespace gpt2::grammar
