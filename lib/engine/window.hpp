// Which tokens of a long text stay in view: the first `keep`, and the newest.
//
// GPT-2's positions are absolute, so a window that moves must be computed again. It therefore
// moves seldom and far. Where it stands depends only on the text's length, so a prompt is cut
// where the same text would have been if it had been generated.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/units.hpp"

namespace gpt2::engine {

struct Window {
  int context = 0;
  int keep = 0;  ///< Below `context`.

  int stride() const { return std::max(1, (context - keep) / 2); }

  /// How many tokens after the first `keep` are out of view in a text of this length.
  std::int64_t dropped(std::int64_t length) const {
    return length <= context ? 0 : round_up<std::int64_t>(length - context, stride());
  }
};

}  // namespace gpt2::engine
