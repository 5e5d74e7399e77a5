#include "grammar/rules.hpp"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

namespace gpt2::grammar {
namespace {

using Kind = Node::Kind;

constexpr int max_rules = 4096;
constexpr int max_size = 100'000;
constexpr int max_depth = 128;
constexpr int max_nested_counts = 100'000;
constexpr int max_shortest_bytes = 65'536;
constexpr int max_leading_rules = 256;
constexpr int no_text = INT_MAX;

void hold_to(long long value, int limit, const char* unit) {
  if (value <= limit) return;
  throw Refusal("the grammar is too large: the limit is " + std::to_string(limit) + " " + unit);
}

/// The node as a set, if it always matches exactly one character.
std::optional<Characters> as_set(const Node& node) {
  if (node.kind == Kind::characters) return node.characters;
  std::string_view rest = node.text;
  const auto code = node.kind == Kind::text ? take_character(rest) : std::nullopt;
  if (code && rest.empty()) return Characters::one(*code);
  return {};
}

/// The parts that a text of this node can begin with.
std::span<const NodeId> leading_parts(const Node& node, const std::vector<int>& shortest) {
  if (node.kind != Kind::sequence) return node.parts;
  const auto last = std::find_if(node.parts.begin(), node.parts.end() - 1,
                                 [&](NodeId part) { return shortest[part] > 0; });
  return {node.parts.begin(), last + 1};
}

}  // namespace

NodeId Rules::add(Node node) {
  const auto own_size = std::ssize(node.text) + std::ssize(node.characters.ranges());
  if (node.kind != Kind::rule) node.size += own_size;
  for (const NodeId part : node.parts) {
    node.depth = std::max(node.depth, nodes_[part].depth + 1);
    node.size += nodes_[part].size;
    node.nested_counts = std::max(node.nested_counts, nodes_[part].nested_counts);
  }
  if (node.kind == Kind::repeat)
    node.nested_counts *= std::max(node.max == unbounded ? node.min : node.max, 1);
  stored_ += 1 + own_size + static_cast<long long>(node.parts.size());

  hold_to(node.depth, max_depth, "levels of nesting");
  hold_to(std::max(node.size, stored_), max_size, "characters and parts");
  hold_to(node.nested_counts, max_nested_counts, "for the product of the counts of nested repeats");
  nodes_.push_back(std::move(node));
  return size() - 1;
}

NodeId Rules::text(std::string text) { return add({.text = std::move(text)}); }

NodeId Rules::characters(const Characters& set) {
  Characters valid = set & Characters::all();
  if (valid.count() == 1) return text(to_utf8(valid.ranges()[0].first));
  return add({.kind = Kind::characters, .characters = std::move(valid)});
}

NodeId Rules::sequence(const NodeIds& parts) {
  if (parts.size() == 1) return parts[0];
  NodeIds flat;
  for (const NodeId id : parts) {
    const Node& part = nodes_[id];
    if (part.kind == Kind::sequence) {
      flat.insert(flat.end(), part.parts.begin(), part.parts.end());
    } else if (part.kind != Kind::text || !part.text.empty()) {
      flat.push_back(id);
    }
  }
  if (flat.empty()) return text("");
  return flat.size() == 1 ? flat[0] : add({.kind = Kind::sequence, .parts = std::move(flat)});
}

// Single characters are joined into one set, which XGrammar matches far faster.
NodeId Rules::choice(const NodeIds& alternatives) {
  if (alternatives.size() == 1) return alternatives[0];
  NodeIds rest;
  std::vector<Characters::Range> singles;
  for (const NodeId id : alternatives) {
    if (const auto set = as_set(nodes_[id])) {
      singles.insert(singles.end(), set->ranges().begin(), set->ranges().end());
    } else {
      rest.push_back(id);
    }
  }
  if (!singles.empty()) rest.push_back(characters(Characters(std::move(singles))));
  return rest.size() == 1 ? rest[0] : add({.kind = Kind::choice, .parts = std::move(rest)});
}

NodeId Rules::repeat(NodeId item, int min, int max) {
  if (min > max) return nothing();
  if (max == 0) return text("");
  if (min == 1 && max == 1) return item;
  return add({.kind = Kind::repeat, .parts = {item}, .min = min, .max = max});
}

NodeId Rules::declare(std::string name) {
  hold_to(++rule_count_, max_rules, "rules or subschemas");
  return add({.kind = Kind::rule, .text = std::move(name)});
}

NodeId Rules::share(NodeId body) {
  const NodeId rule = declare();
  define(rule, body);
  return rule;
}

// In bytes, for each node. It goes over the nodes until none gets shorter.
std::vector<int> Rules::shortest_texts() const {
  std::vector<int> shortest(nodes_.size(), no_text);
  const auto measure = [&](const Node& node) -> long long {
    if (node.kind == Kind::text) return static_cast<long long>(node.text.size());
    if (node.kind == Kind::characters) return node.characters.ranges().empty() ? -1 : 1;
    if (node.kind == Kind::repeat && node.min == 0) return 0;
    long long sum = 0;
    int least = no_text;
    for (const NodeId part : node.parts) {
      if (node.kind == Kind::sequence && shortest[part] == no_text) return -1;
      sum += shortest[part];
      least = std::min(least, shortest[part]);
    }
    if (least == no_text) return -1;
    if (node.kind == Kind::repeat) return sum * node.min;
    return node.kind == Kind::sequence ? sum : least;
  };
  for (bool changed = true; std::exchange(changed, false);) {
    for (NodeId id = 0; id < size(); ++id) {
      const long long bytes = std::min<long long>(measure(nodes_[id]), max_shortest_bytes + 1);
      if (bytes < 0 || bytes >= shortest[id]) continue;
      shortest[id] = static_cast<int>(bytes);
      changed = true;
    }
  }
  return shortest;
}

// Counts the rules that a text can begin with, one inside the other. On a cycle that count grows
// with every pass.
void Rules::refuse_left_recursion(const std::vector<int>& shortest) const {
  std::vector<int> leading(nodes_.size());
  NodeId deep = -1;
  for (bool changed = true; deep < 0 && std::exchange(changed, false);) {
    for (NodeId id = 0; id < size(); ++id) {
      int count = 0;
      for (const NodeId part : leading_parts(nodes_[id], shortest))
        count = std::max(count, leading[part]);
      count += nodes_[id].kind == Kind::rule ? 1 : 0;
      changed = changed || count != leading[id];
      leading[id] = count;
      if (count > max_leading_rules) deep = id;
    }
  }
  std::vector<bool> seen(nodes_.size());
  while (deep >= 0) {
    const Node& node = nodes_[deep];
    if (seen[deep] && node.kind == Kind::rule) {
      throw Refusal("the rule '" + node.text +
                    "' is left-recursive: it can begin with itself; write it with * or +");
    }
    seen[deep] = true;
    const auto parts = leading_parts(node, shortest);
    if (parts.empty()) hold_to(unbounded, max_leading_rules, "rules that each begin with the next");
    deep = *std::max_element(parts.begin(), parts.end(),
                             [&](NodeId a, NodeId b) { return leading[a] < leading[b]; });
  }
}

NodeId Rules::innermost_dead_rule(NodeId root, const std::vector<int>& shortest) const {
  std::vector<bool> seen(nodes_.size());
  NodeId rule = root;
  for (NodeId id = root; !seen[id];) {
    seen[id] = true;
    if (nodes_[id].kind == Kind::rule) rule = id;
    const NodeIds& parts = nodes_[id].parts;
    const auto dead = std::find_if(parts.begin(), parts.end(),
                                   [&](NodeId part) { return shortest[part] == no_text; });
    if (dead != parts.end()) id = *dead;
  }
  return rule;
}

std::optional<NodeId> Rules::prune(NodeId root, const Characters& alphabet) {
  for (Node& node : nodes_) {
    // A set keeps the characters that no token spells. Without them it could have thousands of
    // ranges.
    if (node.kind == Kind::characters) {
      const bool can_be_spelled = (node.characters & alphabet).count() > 0;
      node.characters = can_be_spelled ? node.characters & ~Characters::one(0) : Characters();
    }
    if (node.kind != Kind::text) continue;
    const std::u32string codes = characters_of(node.text);
    if (!std::all_of(codes.begin(), codes.end(), [&](char32_t c) { return alphabet.contains(c); }))
      node = {.kind = Kind::choice};
  }
  const std::vector<int> shortest = shortest_texts();
  refuse_left_recursion(shortest);
  if (shortest[root] == no_text) return innermost_dead_rule(root, shortest);

  const auto is_dead = [&](NodeId id) { return shortest[id] == no_text; };
  for (NodeId id = 0; id < size(); ++id) {
    Node& node = nodes_[id];
    if (is_dead(id)) continue;
    hold_to(shortest[id], max_shortest_bytes, "bytes for the shortest text of any part");
    if (node.kind == Kind::choice) std::erase_if(node.parts, is_dead);
    if (node.kind == Kind::repeat && is_dead(node.parts[0])) node = {.kind = Kind::text};
  }
  return {};
}

}  // namespace gpt2::grammar
