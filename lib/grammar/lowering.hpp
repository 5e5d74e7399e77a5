// From our rules to XGrammar's, in the shapes that it matches fastest, and on to token masks.
#pragma once

#include <xgrammar/compiler.h>

#include "grammar/allowance.hpp"
#include "grammar/rules.hpp"

namespace gpt2::grammar {

/// The lowered grammar matches a text followed by this mark, which no token holds. XGrammar counts
/// the repeats of a class cheaply only when a known byte follows, and this gives the last one such
/// a byte. It also shows where a text can go no further.
inline constexpr char end_mark = '\0';

/// The rules must have been pruned. Throws a Refusal if it would take too long.
xgrammar::CompiledGrammar compile_masks(Rules rules, NodeId root,
                                        const xgrammar::TokenizerInfo& tokens);

}  // namespace gpt2::grammar
