// A repeat such as (\w+ ?)+ can split one text in many ways. XGrammar follows all of them at once,
// so each token would cost more than the last.
#pragma once

#include "grammar/rules.hpp"

namespace gpt2::grammar {

/// Replaces each such repeat with the rules of an automaton that reads a text in one way. Refuses
/// one whose automaton is too large. A repeat that holds a recursive rule stays as it is.
void remove_ambiguous_repeats(Rules& rules, NodeId root);

}  // namespace gpt2::grammar
