// Where the caller's thread spends its time in the model. It is always kept, since that thread
// reads the clock after each tile anyway.
#pragma once

#include <array>
#include <span>

#include "base/units.hpp"
#include "gpt2/options.hpp"

namespace gpt2::cpu {

/// On cache lines of its own, which no worker reads.
class alignas(64) Profile {
 public:
  enum Line {
    embedding,
    inputs,
    qkv,
    attention,
    attention_out,
    feed_forward_in,
    feed_forward_out,
    head,
    scores,
    candidates,
    waiting,
  };

  void add(Line line, Clock::duration time) { times_[line].time += time; }
  std::span<const StageTime> times() const { return times_; }

 private:
  std::array<StageTime, waiting + 1> times_ = {{
      {"embedding"},
      {"norms and rounding"},
      {"query, key and value"},
      {"attention"},
      {"attention's output"},
      {"feed-forward in"},
      {"feed-forward out"},
      {"head"},
      {"log-probabilities"},
      {"candidates"},
      {"waiting for threads"},
  }};
};

}  // namespace gpt2::cpu
