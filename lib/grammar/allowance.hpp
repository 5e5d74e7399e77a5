// XGrammar sets no limit on its work, and a short ambiguous pattern can keep it busy for hours.
// xgrammar.cc counts its steps, which unlike seconds are the same on every machine.
#pragma once

#include <stdexcept>

namespace gpt2::grammar {

struct OutOfSteps : std::runtime_error {
  OutOfSteps()
      : std::runtime_error(
            "the grammar can read this text in too many ways; avoid repeats inside repeats that "
            "match the same characters") {}
};

/// From here on, XGrammar's calls on this thread throw OutOfSteps once they have taken this many.
void allow_steps(long long steps);

}  // namespace gpt2::grammar
