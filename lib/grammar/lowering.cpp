#include "grammar/lowering.hpp"

#include <compiled_grammar_impl.h>
#include <grammar_builder.h>
#include <grammar_functor.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "grammar/automata.hpp"

namespace gpt2::grammar {
namespace {

using Expression = std::int32_t;
using Expressions = std::vector<Expression>;

constexpr long long max_steps_to_compile = 400'000'000;
/// XGrammar checks so many undecided tokens in about 0.2 ms.
constexpr std::size_t few_undecided_tokens = 1500;
/// The most ways into which a choice is spread over what surrounds it.
constexpr int max_spread = 16;

NodeId body_of(const Rules& rules, NodeId id) {
  while (rules[id].kind == Node::Kind::rule) id = rules[id].parts[0];
  return id;
}

NodeIds alternatives(const Rules& rules, NodeId id) {
  const Node& body = rules[body_of(rules, id)];
  if (body.kind != Node::Kind::choice) return {body_of(rules, id)};
  return std::ssize(body.parts) <= max_spread ? body.parts : NodeIds{id};
}

NodeId with_end_mark(Rules& rules, NodeId root) {
  NodeIds ways = alternatives(rules, root);
  for (NodeId& way : ways) way = rules.sequence({way, rules.text({end_mark})});
  return rules.choice(ways);
}

class Lowering {
 public:
  explicit Lowering(const Rules& rules) : rules_(rules) {}

  xgrammar::Grammar whole(NodeId root) {
    const std::int32_t start = builder_.AddRule("root", lower(root));
    // Rules wait in a queue, so that no chain of them can overflow the stack.
    for (; !undefined_.empty(); undefined_.pop_front()) {
      const NodeId id = undefined_.front();
      const Node& node = rules_[id];
      const bool is_rule = node.kind == Node::Kind::rule;
      builder_.UpdateRuleBody(declared_[id], is_rule ? lower(node.parts[0]) : loop(id));
    }
    return xgrammar::GrammarNormalizer::Apply(builder_.Get(start));
  }

 private:
  Expression lower(NodeId id) {
    const Node& node = rules_[id];
    switch (node.kind) {
      case Node::Kind::text:
        return node.text.empty() ? builder_.AddEmptyStr() : builder_.AddByteString(node.text);
      case Node::Kind::characters:
        // XGrammar would turn a class of one into bytes itself, and get their sign wrong.
        if (node.characters.count() == 1)
          return builder_.AddByteString(to_utf8(node.characters.ranges()[0].first));
        return builder_.AddCharacterClass(elements(node.characters));
      case Node::Kind::sequence:
        return sequence(node.parts);
      case Node::Kind::repeat:
        return repeat(id);
      case Node::Kind::rule:
        return reference(id);
      case Node::Kind::choice:
        break;
    }
    Expressions ways;
    for (const NodeId part : node.parts) ways.push_back(lower(part));
    return builder_.AddChoices(ways);
  }

  Expression sequence(const NodeIds& parts) {
    Expressions lowered;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      std::vector<std::string> next;
      if (i + 1 < parts.size()) next = few_texts(unwrapped(parts[i + 1]));
      const bool takes_next = can_count(rules_[parts[i]], next);
      lowered.push_back(takes_next ? counted(rules_[parts[i]], next) : lower(parts[i]));
      if (takes_next) ++i;
    }
    return builder_.AddSequence(lowered);
  }

  // Unrolling a repeat of a wide class costs a pass over the vocabulary for each position. XGrammar
  // counts instead if the class is written as a negation, and the next byte is outside it.
  bool can_count(const Node& node, const std::vector<std::string>& next) const {
    if (node.kind != Node::Kind::repeat || next.empty()) return false;
    const Node& item = rules_[unwrapped(node.parts[0])];
    if (item.characters.count() < 26 || (node.max == unbounded ? node.min : node.max) < 2)
      return false;
    for (const std::string& text : next) {
      const auto byte = static_cast<unsigned char>(text[0]);
      if (byte >= 0x80 || item.characters.contains(byte)) return false;
    }
    return true;
  }

  Expression counted(const Node& node, const std::vector<std::string>& next) {
    const Characters others = ~rules_[unwrapped(node.parts[0])].characters;
    Expressions ways;
    for (const std::string& text : next) {
      const Expression item = builder_.AddCharacterClass(elements(others), true);
      ways.push_back(
          builder_.AddSequence({builder_.AddRepeatFromExpr("item", item, node.min,
                                                           node.max == unbounded ? -1 : node.max),
                                builder_.AddByteString(text)}));
    }
    return builder_.AddChoices(ways);
  }

  /// All texts of a node, if it is a fixed text or a small class.
  std::vector<std::string> few_texts(NodeId id) const {
    const Node& node = rules_[id];
    if (node.kind == Node::Kind::text && !node.text.empty()) return {node.text};
    std::vector<std::string> texts;
    if (node.characters.count() > max_spread) return texts;
    for (const auto& [low, high] : node.characters.ranges()) {
      for (char32_t code = low; code <= high; ++code) texts.push_back(to_utf8(code));
    }
    return texts;
  }

  Expression repeat(NodeId id) {
    const Node& node = rules_[id];
    const NodeId item = unwrapped(node.parts[0]);
    if (node.min == 0 && node.max == 1)
      return builder_.AddChoices({builder_.AddEmptyStr(), lower(item)});
    if (node.max != unbounded)
      return builder_.AddRepeatFromExpr("item", lower(item), node.min, node.max);
    const bool is_class = rules_[item].kind == Node::Kind::characters;
    Expressions parts;
    if (node.min == 1) parts.push_back(lower(item));
    if (node.min > 1)
      parts.push_back(builder_.AddRepeatFromExpr("item", lower(item), node.min, node.min));
    parts.push_back(is_class ? builder_.AddCharacterClassStar(elements(rules_[item].characters))
                             : reference(id));
    return builder_.AddSequence(parts);
  }

  /// Any number of a repeat's item, as `loop ::= "" | a loop | b loop`. A token that spans several
  /// items then stays inside one rule, and is decided while compiling.
  Expression loop(NodeId id) {
    Expressions ways = {builder_.AddEmptyStr()};
    for (const NodeId way : alternatives(rules_, rules_[id].parts[0]))
      ways.push_back(builder_.AddSequence({lower(way), reference(id)}));
    return builder_.AddChoices(ways);
  }

  /// To a rule, or to the loop of an endless repeat.
  Expression reference(NodeId id) {
    const auto [entry, is_new] = declared_.try_emplace(id);
    if (is_new) {
      entry->second = builder_.AddEmptyRule("rule" + std::to_string(id));
      undefined_.push_back(id);
    }
    return builder_.AddRuleRef(entry->second);
  }

  /// The class that a rule merely names, or else the node itself.
  NodeId unwrapped(NodeId id) const {
    const NodeId body = body_of(rules_, id);
    return rules_[body].kind == Node::Kind::characters ? body : id;
  }

  static std::vector<xgrammar::GrammarBuilder::CharacterClassElement> elements(
      const Characters& set) {
    std::vector<xgrammar::GrammarBuilder::CharacterClassElement> ranges;
    for (const auto& [low, high] : set.ranges())
      ranges.push_back({static_cast<std::int32_t>(low), static_cast<std::int32_t>(high)});
    return ranges;
  }

  const Rules& rules_;
  xgrammar::GrammarBuilder builder_;
  std::map<NodeId, std::int32_t> declared_;
  std::deque<NodeId> undefined_;
};

xgrammar::CompiledGrammar lower_and_compile(Rules rules, NodeId root,
                                            const xgrammar::TokenizerInfo& tokens) try {
  rewrite_ambiguous_repeats(rules, root);
  xgrammar::GrammarCompiler compiler(tokens, /*max_threads=*/1, /*cache_enabled=*/false);
  return compiler.CompileGrammar(Lowering(rules).whole(root));
} catch (const OutOfSteps&) {
  throw Refusal("the grammar is too large: the limit is " + std::to_string(max_steps_to_compile) +
                " steps to compile it; use smaller counts, or follow a counted class with a "
                "character outside it, as in [^.]{0,300}\\.");
}

/// A token that runs past the end of a rule is undecided until XGrammar checks it for each mask.
bool has_slow_masks(const xgrammar::CompiledGrammar& compiled) {
  const auto& masks = compiled->adaptive_token_mask_cache;
  return std::any_of(masks.begin(), masks.end(), [](const auto& state) {
    return state.second.uncertain_indices.size() > few_undecided_tokens;
  });
}

}  // namespace

xgrammar::CompiledGrammar compile_masks(Rules rules, NodeId root,
                                        const xgrammar::TokenizerInfo& tokens) {
  steps_left = max_steps_to_compile;
  root = with_end_mark(rules, root);
  xgrammar::CompiledGrammar compiled = lower_and_compile(rules, root, tokens);
  if (!has_slow_masks(compiled)) return compiled;
  // No token runs past the end of an automaton's rules, since each ends with the whole pattern.
  try {
    if (!rewrite_patterns(rules, root)) return compiled;
    return lower_and_compile(std::move(rules), root, tokens);
  } catch (const Refusal&) {
    return compiled;  // The automata are too large. This matches the same texts, more slowly.
  }
}

}  // namespace gpt2::grammar
