// From our rules to XGrammar's, in the shapes that it compiles and matches fastest.
#pragma once

#include <xgrammar/grammar.h>

#include "grammar/rules.hpp"

namespace gpt2::grammar {

/// The lowered grammar matches a text followed by this mark, which no token holds. XGrammar counts
/// the repeats of a class cheaply only when a known byte follows, and this gives the last one such
/// a byte. It also shows where a text can go no further.
inline constexpr char end_mark = '\0';

/// The rules must have been pruned.
xgrammar::Grammar lower(const Rules& rules, NodeId root);

}  // namespace gpt2::grammar
