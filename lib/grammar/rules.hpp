// The one form that patterns, schemas and GBNF are all read into: a context-free grammar over
// characters, with the limits that keep it small.
#pragma once

#include <climits>
#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "grammar/characters.hpp"

namespace gpt2::grammar {

/// What is wrong with the user's rule. The API turns it into `invalid_input`.
struct Refusal : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline constexpr std::size_t max_source_bytes = 1 << 20;
inline constexpr int max_nesting = 32;  ///< Of parentheses.
inline constexpr int max_count = 10'000;
inline constexpr int unbounded = INT_MAX;

using NodeId = int;
using NodeIds = std::vector<NodeId>;

struct Node {
  enum class Kind { text, characters, sequence, choice, repeat, rule };

  Kind kind = Kind::text;
  std::string text = {};  ///< UTF-8. For a rule, its name, if it has one.
  Characters characters = {};
  NodeIds parts = {};  ///< A repeat has its item here, and a rule its body.
  int min = 0;
  int max = 0;

  // These three measure the node down to the rules that it names.
  int depth = 1;
  long long size = 1;
  long long nested_counts = 1;  ///< The greatest product of the counts of repeats inside repeats.
};

/// A node's parts come before it, except a rule's body. So only rules form cycles, and a walk that
/// stops at rules is shallow.
class Rules {
 public:
  NodeId text(std::string text);
  NodeId characters(const Characters& set);
  NodeId sequence(const NodeIds& parts);
  NodeId choice(const NodeIds& alternatives);
  NodeId repeat(NodeId item, int min, int max);
  NodeId optional(NodeId item) { return repeat(item, 0, 1); }
  NodeId nothing() { return choice({}); }

  /// A rule matches nothing until it is defined.
  NodeId declare(std::string name = {});
  /// Any other node becomes a rule in this way.
  void define(NodeId rule, NodeId body) {
    nodes_[rule].kind = Node::Kind::rule;
    nodes_[rule].parts = {body};
  }
  /// A rule for a part that is used in several places.
  NodeId share(NodeId body);

  /// Valid until the next node is added.
  const Node& operator[](NodeId id) const { return nodes_[id]; }
  int size() const { return static_cast<int>(nodes_.size()); }

  /// Drops every way that needs a character outside `alphabet`, or that never ends, so that any
  /// start of a text can be completed. If no text is left, it gives the innermost rule at fault, or
  /// else `root`. Refuses left recursion, and texts that are too long to generate.
  std::optional<NodeId> prune(NodeId root, const Characters& alphabet);

  /// A schema's strings that have a pattern, which may be worth rewriting as automata.
  NodeIds patterns;

 private:
  NodeId add(Node node);
  std::vector<int> shortest_texts() const;
  void refuse_left_recursion(const std::vector<int>& shortest) const;
  NodeId innermost_dead_rule(NodeId root, const std::vector<int>& shortest) const;

  std::vector<Node> nodes_;
  long long stored_ = 0;
  int rule_count_ = 0;
};

}  // namespace gpt2::grammar
