// The head, for rows that want only their few highest logits.
//
// It goes through the vocabulary from the start, where the common tokens are. The lowest of a row's
// best logits so far is its floor. A token whose upper bound is below the floor keeps that bound in
// the place of its logit, and half of its weights are never read. How fast the floor rises depends
// on the threads, but the candidates do not.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <span>

#include "base/arena.hpp"
#include "model/row.hpp"

namespace gpt2::cpu {

class Sifter {
 public:
  /// With more rows, multiplying takes longer than reading, and few tokens are ruled out for all.
  static constexpr int max_rows = 6;

  /// Whether to split this head. That only helps kernels which wait for memory.
  static bool suits(const kernels::Kernels& kernels, const kernels::Matrix& head);
  /// Whether it can give what these rows want.
  static bool serves(std::span<const model::Row> rows);

  Sifter(const kernels::Kernels& kernels, int vocabulary, int logit_rows, Arena& arena);

  void begin(std::span<const model::Row> rows);
  /// Each tile takes its column from here, so that tiles start in the vocabulary's order.
  int next_column() { return next_column_++; }
  /// Like `Kernels::multiply`, but exact only for the tokens that can be candidates.
  void run(const kernels::Matrix& head, const kernels::Inputs& inputs, kernels::Product tile);

 private:
  /// One row's state. The sets have a bit for each token.
  struct Sieve {
    std::span<std::uint32_t> allowed;
    std::span<std::uint32_t> raised;   ///< By a control, so a low logit does not rule them out.
    std::span<std::uint32_t> changed;  ///< By a control, so their logits set no floor.
    std::span<float> room;             ///< For `best`.
    std::span<float> best;  ///< A heap of the highest logits so far, with the lowest on top.
    std::atomic<float> floor;

    void begin(const model::Row& row);
    void raise_floor(const float* logits, std::uint32_t tokens);
  };

  bool allows_any(const kernels::Product& piece) const;
  void sift(const kernels::Matrix& head, const kernels::Inputs& inputs,
            const kernels::Product& piece);
  void raise_floors(const kernels::Product& piece);

  const kernels::Kernels& kernels_;
  std::array<Sieve, max_rows> sieves_ = {};
  std::atomic<int> next_column_ = 0;
  std::atomic<bool> heaps_in_use_ = false;
  // Where too many tokens survive, the next blocks are multiplied whole: twice as many each time.
  std::atomic<int> pause_ = 0;
  std::atomic<int> whole_blocks_left_ = 0;
};

}  // namespace gpt2::cpu
