// One batch on its way through the stages, cut into tiles of at most about 100 µs. A step can stop
// after any of them.
#pragma once

#include <atomic>
#include <span>

#include "cpu/layout.hpp"
#include "cpu/profile.hpp"
#include "cpu/sifter.hpp"
#include "cpu/workers.hpp"

namespace gpt2::cpu {

class Batch final : public Work {
 public:
  Batch(const kernels::Kernels& kernels, int threads, Layout layout,
        const model::Capacity& capacity, Arena& arena);

  /// Returns the number of tiles in each phase.
  std::span<const int> plan(std::span<const model::Row> rows) noexcept;
  /// The tiles that are left do nothing.
  void abandon() noexcept { abandoned_ = true; }
  void run_tile(int phase, int tile, int thread) noexcept override;
  Streams upcoming(int phase, int thread) const noexcept override;
  void spent(std::optional<int> phase, Clock::duration time) noexcept override;

  std::span<const StageTime> profile() const noexcept { return profile_.times(); }
  std::span<float> logits(int row) const noexcept;
  model::Candidates candidates(int row) const noexcept {
    return candidates_[places_[row] - first_with_logits_];
  }
  model::TargetScore score(int row) const noexcept { return scores_[places_[row]]; }

 private:
  struct Range {
    int first = 0;
    int count = 0;

    int end() const { return first + count; }
    Range piece(int index, int size) const;
  };

  struct Phase;
  using Task = void (Batch::*)(const Phase&, int tile, int thread);
  struct Phase {
    Task task;
    const Stage* stage;
    Range rows;  ///< For attention, runs.
    int tile_rows;
    int tile_blocks;
  };

  void sort_rows(std::span<const model::Row> rows);
  void find_runs();
  std::int64_t attention_cost(const model::Row& row) const;
  Range rows_for(model::Rows rows) const;
  int layer_stages() const { return int(layout_.stages.size() - 2) / layout_.layers; }
  int number_of(const Stage& stage) const { return int(&stage - layout_.stages.data()); }
  void add(const Phase& phase, int tiles);
  void add_rows(Task task, const Stage& stage, Range rows, int tile_rows);
  void plan_linear(const Stage& stage, Range rows, Task task = &Batch::multiply);
  void plan_attention(const Stage& stage);
  void plan_head(const Stage& stage);

  Profile::Line line_of(const Phase& phase) const;
  kernels::Inputs inputs_for(const Phase& phase) const;
  kernels::Product product_of(const Phase& phase, int tile) const;
  void embed(const Phase& phase, int tile, int thread);
  void prepare(const Phase& phase, int tile, int thread);
  void multiply(const Phase& phase, int tile, int thread);
  void sift(const Phase& phase, int tile, int thread);
  void store_kv(const Phase& phase, int head, int thread);
  void attend(const Phase& phase, int tile, int thread);
  void store_and_attend(const Phase& phase, int head, int thread);
  void store_hidden(const Phase& phase, int tile, int thread);
  void summarise(const Phase& phase, int tile, int thread);

  const kernels::Kernels& kernels_;
  int threads_;
  Layout layout_;
  int logit_rows_;

  /// In the order of what they want: nothing, hidden states, a score, candidates, logits. So each
  /// stage covers one range.
  std::span<model::Row> rows_;
  std::span<int> places_;  ///< Where each of the caller's rows went.
  std::span<model::TargetScore> scores_;
  std::span<model::Candidates> candidates_;  ///< By row of the logits buffer.
  std::span<model::Candidate> candidate_lists_;
  int row_count_ = 0;
  int first_wanted_ = 0;
  int first_for_head_ = 0;
  int first_with_logits_ = 0;  ///< The row whose logits are first in their buffer at the end.

  std::span<Range> runs_;  ///< Consecutive rows that attend together.
  int run_count_ = 0;
  int first_wanted_run_ = 0;
  int runs_per_tile_ = 0;  ///< The most that time allows.

  Sifter sifter_;

  std::span<Phase> phases_;
  std::span<int> tiles_;
  int phase_count_ = 0;
  std::atomic<bool> abandoned_ = false;
  Profile profile_;
};

}  // namespace gpt2::cpu
