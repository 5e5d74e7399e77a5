// A JSON string with a length, a pattern or a format. Lengths count characters, not bytes.
#include <algorithm>
#include <string>
#include <utility>

#include "grammar/json.hpp"
#include "grammar/notations.hpp"
#include "grammar/scalars.hpp"

namespace gpt2::grammar {
namespace {

Characters need_no_escape() { return ~Characters{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}}; }

int saturated(long long count) { return static_cast<int>(std::min<long long>(count, unbounded)); }

Counts lengths_of(const Rules& rules, NodeId id) {
  const Node& node = rules[id];
  if (node.kind == Node::Kind::characters) return {1, 1};
  if (node.kind == Node::Kind::text) {
    const int length = static_cast<int>(characters_of(node.text).size());
    return {length, length};
  }
  Counts all = {node.kind == Node::Kind::choice ? unbounded : 0, 0};
  for (const NodeId part : node.parts) {
    const Counts one = lengths_of(rules, part);
    if (node.kind == Node::Kind::choice) {
      all = {std::min(all.min, one.min), std::max(all.max, one.max)};
    } else if (node.kind == Node::Kind::sequence) {
      all = {saturated(0LL + all.min + one.min), saturated(0LL + all.max + one.max)};
    } else {
      all = {saturated(1LL * one.min * node.min), saturated(1LL * one.max * node.max)};
    }
  }
  return all;
}

/// The texts of a pattern that have one of these lengths. That is a pattern again if its length
/// varies in one place only, whose count can then be tightened.
std::optional<NodeId> with_length(Rules& rules, NodeId id, Counts length) {
  const Counts has = lengths_of(rules, id);
  if (has.min >= length.min && has.max <= length.max) return id;
  if (has.max < length.min || has.min > length.max) return rules.nothing();
  Node node = rules[id];

  if (node.kind == Node::Kind::repeat) {
    const Counts item = lengths_of(rules, node.parts[0]);
    if (item.min != item.max) return {};
    const int least = saturated((0LL + length.min + item.min - 1) / item.min);
    const int most = length.max == unbounded ? unbounded : length.max / item.min;
    return rules.repeat(node.parts[0], std::max(node.min, least), std::min(node.max, most));
  }
  int varying_parts = 0;
  for (NodeId& part : node.parts) {
    Counts share = length;
    if (node.kind == Node::Kind::sequence) {
      const Counts own = lengths_of(rules, part);
      if (own.min == own.max) continue;
      if (++varying_parts > 1) return {};
      const int others = has.min - own.min;
      share = {length.min - others, length.max == unbounded ? unbounded : length.max - others};
      share.min = std::max(share.min, 0);
    }
    const auto tightened = with_length(rules, part, share);
    if (!tightened) return {};
    part = *tightened;
  }
  return node.kind == Node::Kind::sequence ? rules.sequence(node.parts) : rules.choice(node.parts);
}

/// The same texts as they are written between quotes. A class keeps to the characters that need no
/// escape, if it has any: XGrammar counts the repeats of a plain class without unrolling them.
NodeId as_written(Rules& rules, NodeId id) {
  Node node = rules[id];
  if (node.kind == Node::Kind::text) return rules.text(json_escaped(node.text));
  if (node.kind == Node::Kind::characters) {
    const Characters plain = node.characters & need_no_escape();
    if (plain.count() > 0) return rules.characters(plain);
    for (const auto& [low, high] : node.characters.ranges()) {
      for (char32_t code = low; code <= high; ++code)
        node.parts.push_back(rules.text(json_escaped(to_utf8(code))));
    }
    return rules.choice(node.parts);
  }
  for (NodeId& part : node.parts) part = as_written(rules, part);
  if (node.kind == Node::Kind::repeat) return rules.repeat(node.parts[0], node.min, node.max);
  return node.kind == Node::Kind::sequence ? rules.sequence(node.parts) : rules.choice(node.parts);
}

NodeId in_quotes(Rules& rules, NodeId content) {
  const NodeId quote = rules.text("\"");
  // Each alternative gets its own closing quote, since XGrammar's counting needs to see it.
  NodeIds alternatives = {content};
  if (rules[content].kind == Node::Kind::choice) alternatives = rules[content].parts;
  for (NodeId& alternative : alternatives) alternative = rules.sequence({alternative, quote});
  return rules.sequence({quote, rules.choice(alternatives)});
}

}  // namespace

NodeId json_string(Rules& rules, Counts length) {
  const NodeId plain = rules.characters(need_no_escape());
  if (length.min > 0 || length.max < unbounded)
    return in_quotes(rules, rules.repeat(plain, length.min, length.max));
  // \u never gives a surrogate, since half of a pair is not text.
  const NodeId escape =
      read_regex(rules, R"(\\(["\\/bfnrt]|u([0-9A-CEFa-cef][0-9A-Fa-f]|[Dd][0-7])[0-9A-Fa-f]{2}))");
  const NodeId rest = rules.declare();
  const NodeId quote = rules.text("\"");
  rules.define(
      rest, rules.choice({quote, rules.sequence({plain, rest}), rules.sequence({escape, rest})}));
  return rules.sequence({quote, rest});
}

std::optional<NodeId> json_string(Rules& rules, Counts length, NodeId pattern) {
  const auto content = with_length(rules, pattern, length);
  if (!content) return {};
  return rules.patterns.emplace_back(in_quotes(rules, as_written(rules, *content)));
}

// Each covers the common spellings of its format, and nothing that a strict validator would reject.
std::string_view format_pattern(std::string_view format) {
  // The 29th of February is in the years that 4 divides, less the centuries but 2000.
  static const std::string date =
      R"([12]\d{3}-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|)"
      R"((0[13578]|1[02])-31)|([12]\d(0[48]|[2468][048]|[13579][26])|2000)-02-29)";
  static const std::string time =
      R"(([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6})?(Z|[-+](0\d|1[0-4]):[0-5]\d))";
  static const std::string host = R"(([a-z0-9]{1,30}\.){1,3}[a-z]{2,6})";
  static const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  static const std::pair<std::string_view, std::string> patterns[] = {
      {"date", date},
      {"time", time},
      {"date-time", "(" + date + ")T" + time},
      {"duration",
       R"(P(\d{1,4}D|(\d{1,4}D)?T(\d{1,4}H(\d\d?M(\d\d?S)?)?|\d{1,4}M(\d\d?S)?|\d{1,4}S)))"},
      {"email", R"(([a-z0-9_]{1,30}\.)?[a-z0-9_]{1,30}@)" + host},
      {"hostname", host},
      {"uri", "https?://" + host + "/[A-Za-z0-9_~./-]{0,100}"},
      {"ipv4", "(" + octet + R"(\.){3})" + octet},
      {"ipv6", "([0-9a-f]{1,4}:){7}[0-9a-f]{1,4}"},
      {"uuid", "[0-9a-f]{8}-([0-9a-f]{4}-){3}[0-9a-f]{12}"},
      {"uuid4", "[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}"}};
  for (const auto& [name, pattern] : patterns) {
    if (name == format) return pattern;
  }
  return {};
}

}  // namespace gpt2::grammar
