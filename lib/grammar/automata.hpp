// Rewrites parts of a grammar as deterministic automata, with a rule for each state. Those take
// longer to compile, but a token then costs almost nothing. The rules must have been pruned.
#pragma once

#include "grammar/rules.hpp"

namespace gpt2::grammar {

/// A repeat such as (\w+ ?)+ can split one text in many ways. XGrammar follows all of them at once,
/// so each token would cost more than the last. Refuses one whose automaton is too large. A repeat
/// that holds a recursive rule stays as it is.
void rewrite_ambiguous_repeats(Rules& rules, NodeId root);

/// Rewrites a schema's patterns, or else the whole, unless recursive. False if nothing changed.
bool rewrite_patterns(Rules& rules, NodeId root);

}  // namespace gpt2::grammar
