// The host's side of a batch: what is sent to the card, and what comes back.
#pragma once

#include <optional>
#include <span>

#include "cuda/graphs.hpp"
#include "cuda/layout.hpp"

namespace gpt2::cuda {

class Batch {
 public:
  /// The arena's memory must be pinned, or the copies would wait for the card.
  Batch(const kernels::Kernels& kernels, const model::Capacity& capacity, const ModelShape& shape,
        bool cudnn, Arena& arena);

  /// Queues the work, and does not wait. That is all of it, unless the batch `has_more`.
  cudaError_t enqueue(std::span<const model::Row> rows, const Layout& layout, const Graphs& graphs,
                      cudaStream_t stream) noexcept;

  /// A batch for hidden states stops after each layer whose states are wanted, so that one buffer
  /// serves them all. Once the stream is idle, `enqueue_more` stores them and queues what follows.
  bool has_more() const noexcept { return layers_queued_.has_value(); }
  cudaError_t enqueue_more(const Layout& layout, const Graphs& graphs,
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
  cudaError_t send_wanted(int first, const Layout& layout, cudaStream_t stream) noexcept;
  cudaError_t enqueue_head(const Layout& layout, const Graphs& graphs,
                           cudaStream_t stream) noexcept;
  int round_bucket(int first) const noexcept;
  void list_wanted(std::span<const model::Row> rows) noexcept;
  std::span<float> logits_at(int index) const { return logits_.subspan(index * stride_, stride_); }

  const kernels::Kernels& kernels_;
  model::Capacity capacity_;
  int vocabulary_;
  std::size_t width_;
  std::size_t stride_;
  bool cudnn_;
  Agenda agenda_;
  /// The head takes these in rounds of `logit_rows`.
  std::span<device::Wanted> wanted_;
  int wanted_count_ = 0;
  std::span<device::Summary> summaries_;
  std::span<float> logits_;  ///< Before the head runs, it holds the final norm and hidden states.
  std::optional<int> layers_queued_;  ///< While `has_more`. -1 before the embedding.
  std::span<Place> places_;
  std::span<const model::Row> rows_;
  std::span<model::Candidate> best_;  ///< Those of the row that was last asked for.
  std::span<float> scratch_;
};

}  // namespace gpt2::cuda
