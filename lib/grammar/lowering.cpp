#include "grammar/lowering.hpp"

#include <grammar_builder.h>
#include <grammar_functor.h>

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

namespace gpt2::grammar {
namespace {

using Expression = std::int32_t;
using Expressions = std::vector<Expression>;

/// The most ways into which a choice is spread over what surrounds it.
constexpr int max_spread = 16;

class Lowering {
 public:
  explicit Lowering(const Rules& rules) : rules_(rules) {}

  xgrammar::Grammar whole(NodeId root) {
    Expressions ways;
    for (const NodeId way : alternatives(root)) ways.push_back(sequence(parts_of(way), true));
    const std::int32_t start = builder_.AddRule("root", builder_.AddChoices(ways));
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
        return sequence(node.parts, false);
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

  Expression sequence(const NodeIds& parts, bool ends_text) {
    Expressions lowered;
    const std::vector<std::string> at_end(ends_text ? 1 : 0, std::string(1, end_mark));
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const bool is_last = i + 1 == parts.size();
      const std::vector<std::string> next = is_last ? at_end : few_texts(unwrapped(parts[i + 1]));
      if (!can_count(rules_[parts[i]], next)) {
        lowered.push_back(lower(parts[i]));
        continue;
      }
      lowered.push_back(counted(rules_[parts[i++]], next));
      if (is_last) return builder_.AddSequence(lowered);
    }
    if (ends_text) lowered.push_back(builder_.AddByteString(at_end[0]));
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
    for (const NodeId way : alternatives(rules_[id].parts[0]))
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
    const NodeId body = body_of(id);
    return rules_[body].kind == Node::Kind::characters ? body : id;
  }

  NodeId body_of(NodeId id) const {
    while (rules_[id].kind == Node::Kind::rule) id = rules_[id].parts[0];
    return id;
  }

  NodeIds alternatives(NodeId id) const {
    const Node& body = rules_[body_of(id)];
    if (body.kind != Node::Kind::choice) return {body_of(id)};
    return std::ssize(body.parts) <= max_spread ? body.parts : NodeIds{id};
  }

  NodeIds parts_of(NodeId id) const {
    return rules_[id].kind == Node::Kind::sequence ? rules_[id].parts : NodeIds{id};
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

}  // namespace

xgrammar::Grammar lower(const Rules& rules, NodeId root) { return Lowering(rules).whole(root); }

}  // namespace gpt2::grammar
