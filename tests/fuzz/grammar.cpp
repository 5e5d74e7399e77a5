// The readers of patterns, GBNF and JSON Schema, without XGrammar. The first byte picks one.
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <optional>
#include <random>
#include <string>

#include "fuzz/harness.hpp"
#include "grammar/automata.hpp"
#include "grammar/notations.hpp"

namespace {

using namespace gpt2::grammar;

/// A random text of the rules, unless it takes too long. Aborts at a dead end.
std::optional<std::string> derive(const Rules& rules, NodeId root, std::minstd_rand& random) {
  std::string text;
  NodeIds waiting = {root};
  for (int steps = 0; !waiting.empty(); ++steps) {
    if (steps == 2000) return {};
    const Node& node = rules[waiting.back()];
    waiting.pop_back();
    if (node.kind == Node::Kind::text) {
      text += node.text;
    } else if (node.kind == Node::Kind::characters) {
      if (node.characters.count() == 0) std::abort();
      const auto [low, high] = node.characters.ranges()[random() % node.characters.ranges().size()];
      text += to_utf8(random() % 2 == 0 ? low : high);
    } else if (node.parts.empty()) {
      std::abort();
    } else if (node.kind == Node::Kind::choice) {
      waiting.push_back(node.parts[random() % node.parts.size()]);
    } else if (node.kind == Node::Kind::repeat) {
      const int count = node.min + (node.min < node.max ? static_cast<int>(random() % 2) : 0);
      waiting.insert(waiting.end(), count, node.parts[0]);
    } else {
      waiting.insert(waiting.end(), node.parts.rbegin(), node.parts.rend());
    }
  }
  return text;
}

}  // namespace

void gpt2::fuzz::run(std::string_view input) {
  if (input.empty()) return;
  const Reader read = input[0] == 'r' ? read_regex : input[0] == 'g' ? read_gbnf : read_json_schema;
  Rules rules;
  NodeId root = 0;
  try {
    root = read_rules(read, rules, input.substr(1), ~Characters::one(0));
    if (input.size() % 2 == 0) rewrite_patterns(rules, root);
    rewrite_ambiguous_repeats(rules, root);
  } catch (const Refusal&) {
    return;
  }
  std::minstd_rand random(input.size());
  for (int i = 0; i < 4; ++i) {
    const std::optional<std::string> text = derive(rules, root, random);
    if (!text) continue;
    std::string_view rest = *text;
    while (take_character(rest)) continue;
    if (!rest.empty() || (read == read_json_schema && !nlohmann::json::accept(*text))) std::abort();
  }
}
