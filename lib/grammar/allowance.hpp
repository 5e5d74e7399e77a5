// XGrammar sets no limit on its work, and a short pattern can keep it busy for hours. So we count
// its steps, which unlike seconds are the same on every machine. Include this before any of its
// inner headers.
#pragma once

#include <support/dynamic_bitset.h>  // Before the macro below, as its move assignment may not throw.
#include <support/logging.h>

#include <stdexcept>

namespace gpt2::grammar {

struct OutOfSteps : std::runtime_error {
  OutOfSteps()
      : std::runtime_error(
            "the grammar can read this text in too many ways; put separators between its repeats") {
  }
};

/// Set it before calling XGrammar, which throws OutOfSteps when none is left.
inline thread_local long long steps_left = 0;

[[noreturn]] void run_out_of_steps();

}  // namespace gpt2::grammar

// XGrammar has a debugging check in each of its inner loops. We count a step there instead.
#undef XGRAMMAR_DCHECK
#define XGRAMMAR_DCHECK(condition)                                                      \
  while (--gpt2::grammar::steps_left < 0 && (gpt2::grammar::run_out_of_steps(), false)) \
  XGRAMMAR_ICHECK(true)
