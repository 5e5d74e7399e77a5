// The host's side of a batch: what is sent to the card, and what comes back.
#pragma once

#include <span>

#include "cuda/graphs.hpp"
#include "cuda/layout.hpp"

namespace gpt2::cuda {

class Batch {
 public:
  /// The arena's memory must be pinned, or the copies would wait for the card.
  Batch(const kernels::Kernels& kernels, const model::Capacity& capacity, int vocabulary,
        bool cudnn, Arena& arena);

  /// Queues all the work, and does not wait.
  cudaError_t enqueue(std::span<const model::Row> rows, const Layout& layout, const Graphs& graphs,
                      cudaStream_t stream) noexcept;

  /// Once the stream is idle, these are as in `model::Backend`.
  std::span<float> logits(int row) const noexcept;
  model::Candidates candidates(int row) const noexcept;
  model::TargetScore score(int row) const noexcept;

 private:
  /// Where a row's results are.
  struct Place {
    int wanted = 0;
    int logits = 0;
  };

  /// Returns the number of entries in the page tables.
  int describe(std::span<const model::Row> rows, int bucket) noexcept;
  void list_wanted(std::span<const model::Row> rows) noexcept;
  std::span<float> logits_at(int index) const { return logits_.subspan(index * stride_, stride_); }

  const kernels::Kernels& kernels_;
  model::Capacity capacity_;
  int vocabulary_;
  std::size_t stride_;
  bool cudnn_;
  Agenda agenda_;
  /// The head takes these in rounds of `logit_rows`.
  std::span<device::Wanted> wanted_;
  int wanted_count_ = 0;
  std::span<device::Summary> summaries_;
  std::span<float> logits_;
  std::span<Place> places_;
  std::span<const model::Row> rows_;
  std::span<model::Candidate> best_;  ///< Those of the row that was last asked for.
  std::span<float> scratch_;
};

}  // namespace gpt2::cuda
