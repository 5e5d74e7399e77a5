#include "grammar/automata.hpp"

#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

namespace gpt2::grammar {
namespace {

constexpr int max_outline_depth = 160;
constexpr std::size_t max_automaton_steps = 3'000'000;

bool overlap(const Characters& a, const Characters& b) { return (a & b).count() > 0; }

/// How the texts of a node begin and end.
struct Outline {
  bool may_be_empty = false;
  Characters first = {};
  Characters further = {};  ///< What can go on from a text that is already complete.
  int depth = 0;
};

class Outlines {
 public:
  explicit Outlines(const Rules& rules) : rules_(rules) {}

  /// Nothing for a node that holds a recursive rule, or is very deep.
  const std::optional<Outline>& of(NodeId id, int depth = 0) {
    // A node that is still being outlined is found here with no outline, which ends a cycle.
    const auto [entry, is_new] = known_.try_emplace(id);
    if (is_new && depth < max_outline_depth) entry->second = make(rules_[id], depth);
    return entry->second;
  }

 private:
  std::optional<Outline> make(const Node& node, int depth) {
    const bool is_sequence = node.kind == Node::Kind::sequence;
    Outline all = {.may_be_empty = is_sequence, .first = node.characters};
    if (node.kind == Node::Kind::text) {
      all.may_be_empty = node.text.empty();
      if (!node.text.empty()) all.first = Characters::one(characters_of(node.text.substr(0, 4))[0]);
    }
    for (const NodeId id : node.parts) {
      const std::optional<Outline>& part = of(id, depth + 1);
      if (!part || part->depth == max_outline_depth) return {};
      all.depth = std::max(all.depth, part->depth + 1);
      if (!is_sequence || all.may_be_empty) all.first = all.first | part->first;
      if (is_sequence && !part->may_be_empty && !overlap(all.further, part->first))
        all.further = {};
      all.further = all.further | part->further;
      all.may_be_empty = is_sequence ? all.may_be_empty && part->may_be_empty
                                     : all.may_be_empty || part->may_be_empty;
    }
    const bool is_repeat = node.kind == Node::Kind::repeat;
    if (is_repeat && node.min == 0) all.may_be_empty = true;
    if (all.may_be_empty || (is_repeat && node.min < node.max))
      all.further = all.further | all.first;
    return all;
  }

  const Rules& rules_;
  std::map<NodeId, std::optional<Outline>> known_;
};

/// The textbook way: Thompson's construction, then subsets, then Moore's minimisation.
class Automaton {
 public:
  Automaton(const Rules& rules, NodeId id, std::size_t& steps) : rules_(rules), steps_(steps) {
    make_deterministic(add(id, add_state()));
    minimise();
  }

  /// One rule for each state. Gives that of the start.
  NodeId write(Rules& rules) const {
    std::map<int, NodeId> rule_of;
    for (const int group : groups_) {
      if (!rule_of.contains(group)) rule_of[group] = rules.declare();
    }
    for (std::size_t state = 0; state < moves_.size(); ++state) {
      const NodeId rule = rule_of[groups_[state]];
      if (!rules[rule].parts.empty()) continue;
      std::map<NodeId, Characters> to;
      for (std::size_t letter = 0; letter < letters_.size(); ++letter) {
        if (moves_[state][letter] < 0) continue;
        Characters& set = to[rule_of[groups_[moves_[state][letter]]]];
        set = set | letters_[letter];
      }
      NodeIds ways(is_final_[state] ? 1 : 0, rules.text(""));
      for (const auto& [next, set] : to)
        ways.push_back(rules.sequence({rules.characters(set), next}));
      rules.define(rule, rules.choice(ways));
    }
    return rule_of[groups_[0]];
  }

 private:
  /// It moves to the next state on a character of `set`, and to those in `free` on none.
  struct State {
    Characters set;
    std::vector<int> free;
  };

  void spend(std::size_t steps) {
    steps_ += steps;
    if (steps_ <= max_automaton_steps) return;
    throw Refusal(
        "the grammar is too large: a repeat inside a repeat can split a text in many ways, and "
        "the limit is " +
        std::to_string(max_automaton_steps) +
        " steps to resolve that; put a separator between the items, or use smaller counts");
  }

  int add_state(int after = -1) {
    spend(100);
    states_.emplace_back();
    const int state = static_cast<int>(states_.size()) - 1;
    if (after >= 0) states_[after].free.push_back(state);
    return state;
  }

  int add_move(const Characters& set, int from) {
    states_[add_state(from)].set = set;
    // `letters_` divides the characters into sets that every move treats alike.
    for (std::size_t i = 0, count = letters_.size(); i < count; ++i) {
      spend(set.ranges().size() + letters_[i].ranges().size());
      Characters inside = letters_[i] & set;
      if (inside.count() == 0 || inside.count() == letters_[i].count()) continue;
      letters_[i] = letters_[i] & ~set;
      letters_.push_back(std::move(inside));
    }
    return add_state();
  }

  /// Adds the states that read a text of the node, and gives the one in which they end.
  int add(NodeId id, int from) {
    const Node& node = rules_[id];
    spend(1);
    if (node.kind == Node::Kind::characters) return add_move(node.characters, from);
    if (node.kind == Node::Kind::repeat) return add_repeat(node, from);
    if (node.kind == Node::Kind::choice) {
      const int end = add_state();
      for (const NodeId part : node.parts) link(add(part, from), end);
      return end;
    }
    if (node.kind == Node::Kind::text) {
      for (const char32_t code : characters_of(node.text))
        from = add_move(Characters::one(code), from);
    }
    for (const NodeId part : node.parts) from = add(part, from);
    return from;
  }

  int add_repeat(const Node& node, int from) {
    for (int i = 0; i < node.min; ++i) from = add(node.parts[0], from);
    const int end = add_state(from);
    if (node.max == unbounded) {
      link(add(node.parts[0], end), end);
      return add_state(end);
    }
    for (int i = node.min; i < node.max; ++i) {
      from = add(node.parts[0], add_state(from));
      link(from, end);
    }
    return end;
  }

  void link(int from, int to) { states_[from].free.push_back(to); }

  std::set<int> closure(std::vector<int> waiting) {
    std::set<int> reached;
    while (!waiting.empty()) {
      spend(1);
      const int state = waiting.back();
      waiting.pop_back();
      if (reached.insert(state).second)
        waiting.insert(waiting.end(), states_[state].free.begin(), states_[state].free.end());
    }
    return reached;
  }

  void make_deterministic(int end) {
    std::map<std::set<int>, int> numbers = {{closure({0}), 0}};
    std::vector<const std::set<int>*> subsets = {&numbers.begin()->first};
    while (moves_.size() < subsets.size()) {
      const std::set<int>& subset = *subsets[moves_.size()];
      is_final_.push_back(subset.contains(end));
      moves_.emplace_back();
      for (const Characters& letter : letters_) {
        spend(subset.size());
        std::vector<int> next;
        for (const int state : subset) {
          if (states_[state].set.contains(letter.ranges()[0].first)) next.push_back(state + 1);
        }
        moves_.back().push_back(-1);
        if (next.empty()) continue;
        const auto [entry, is_new] = numbers.try_emplace(closure(next), subsets.size());
        if (is_new) subsets.push_back(&entry->first);
        moves_.back().back() = entry->second;
      }
    }
  }

  void minimise() {
    groups_.assign(is_final_.begin(), is_final_.end());
    for (std::size_t count = 0;;) {
      spend(moves_.size() * letters_.size());
      std::map<std::vector<int>, int> behaviours;
      std::vector<int> finer;
      for (std::size_t state = 0; state < moves_.size(); ++state) {
        std::vector<int> behaviour = {groups_[state]};
        for (const int next : moves_[state]) behaviour.push_back(next < 0 ? -1 : groups_[next]);
        finer.push_back(behaviours.try_emplace(behaviour, behaviours.size()).first->second);
      }
      groups_ = std::move(finer);
      if (std::exchange(count, behaviours.size()) == behaviours.size()) return;
    }
  }

  const Rules& rules_;
  std::size_t& steps_;
  std::vector<State> states_;
  std::vector<Characters> letters_ = {Characters::all()};
  // These three have an entry for each deterministic state.
  std::vector<std::vector<int>> moves_;
  std::vector<bool> is_final_;
  std::vector<int> groups_;  ///< States with the same number accept the same texts.
};

void rewrite(Rules& rules, const NodeIds& ids) {
  // All are built before any is written, since an automaton's rules are recursive.
  std::size_t steps = 0;
  std::vector<Automaton> automata;
  automata.reserve(ids.size());
  for (const NodeId id : ids) automata.emplace_back(rules, id, steps);
  for (std::size_t i = 0; i < ids.size(); ++i) rules.define(ids[i], automata[i].write(rules));
}

}  // namespace

void rewrite_ambiguous_repeats(Rules& rules, NodeId root) {
  Outlines outlines(rules);
  NodeIds ambiguous;
  std::vector<bool> seen(rules.size());
  for (NodeIds waiting = {root}; !waiting.empty();) {
    const NodeId id = waiting.back();
    waiting.pop_back();
    if (seen[id]) continue;
    seen[id] = true;
    const Node& node = rules[id];
    if (node.kind == Node::Kind::repeat && node.max > 1) {
      const std::optional<Outline>& item = outlines.of(node.parts[0]);
      if (item && overlap(item->further, item->first)) {
        ambiguous.push_back(id);
        continue;
      }
    }
    waiting.insert(waiting.end(), node.parts.begin(), node.parts.end());
  }
  rewrite(rules, ambiguous);
}

bool rewrite_patterns(Rules& rules, NodeId root) {
  Outlines outlines(rules);
  NodeIds regular = rules.patterns.empty() ? NodeIds{root} : rules.patterns;
  std::erase_if(regular, [&](NodeId id) { return !outlines.of(id); });
  rewrite(rules, regular);
  return !regular.empty();
}

}  // namespace gpt2::grammar
