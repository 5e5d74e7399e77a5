// The host's side of a batch: what is sent to the card, and what comes back.
#pragma once

#include <optional>
#include <span>
#include <type_traits>

#include "cuda/graphs.hpp"
#include "cuda/layout.hpp"

namespace gpt2::cuda {

/// Puts work in a stream. After a call has failed, it makes no more.
struct Queue {
  template <class T>
  void copy(const std::type_identity_t<T>* to, std::span<T> from, cudaMemcpyKind kind) {
    if (status != cudaSuccess) return;
    status = cudaMemcpyAsync(const_cast<std::remove_const_t<T>*>(to), from.data(),
                             from.size_bytes(), kind, stream);
  }
  void launch(cudaGraphExec_t graph) {
    if (status == cudaSuccess) status = cudaGraphLaunch(graph, stream);
  }

  cudaStream_t stream;
  cudaError_t status = cudaSuccess;
};

/// Nothing here waits for the card. Results are valid once the queued work has finished.
class Batch {
 public:
  /// The arena's memory must be pinned, or copies would wait for the card. So must `logits`, which
  /// has room for the rows that want all of theirs.
  Batch(const model::Capacity& capacity, int vocabulary, const FastPaths& paths,
        std::span<float> logits, Arena& arena);

  /// cuDNN serves only in a graph, so it is left out of a batch that will stop between layers.
  void describe(std::span<const model::Row> rows, bool in_one_graph = true) noexcept;
  /// Describes the batch that follows `before` if each of its sequences takes the token that the
  /// card draws. `rows` are those of `before`. False if there is no such guess.
  bool describe_next(const Batch& before, std::span<const model::Row> rows) noexcept;
  /// Whether the two ask the same of the card, to the byte.
  bool is_same_as(const Batch& other) const noexcept;

  // The work, in the order in which it is queued.
  void send(Queue& queue, const Layout& layout) const noexcept;
  /// After `describe_next`: the card fills in the rows' tokens, both there and here.
  void draw_tokens(Queue& queue, const Layout& layout) const noexcept;
  void compute_body(Queue& queue, const Graphs& graphs) const noexcept;
  void compute_head(Queue& queue, const Layout& layout, const Graphs& graphs) const noexcept;

  int bucket() const { return bucket_for(row_count_, capacity_.rows); }

  model::TargetScore score(int row) const noexcept;
  /// If not, the row's logits have come to the host.
  bool has_summary(int row) const noexcept { return wanted_[places_[row].wanted].target >= 0; }
  model::Candidates candidates(int row, std::span<model::Candidate> into) const noexcept;
  std::span<float> logits(int row) const noexcept;

  static std::size_t logits_stride(int vocabulary) { return round_up(vocabulary, 16); }

 private:
  /// Where a row's results are.
  struct Place {
    int wanted = 0;
    int logits = 0;
  };

  void describe_rows(std::span<const model::Row> rows, bool cudnn) noexcept;
  void describe_wanted(std::span<const model::Row> rows) noexcept;
  std::optional<device::Controls> describe_controls(const model::Row& row) noexcept;
  template <class T>
  device::List add_list(std::span<const T> items) noexcept;
  /// The head takes the wanted rows in rounds of `logit_rows`. This one starts at `first`.
  int round_size(int first) const { return std::min(capacity_.logit_rows, wanted_count_ - first); }
  int round_bucket(int first) const { return bucket_for(round_size(first), capacity_.logit_rows); }
  void send_round(Queue& queue, const Layout& layout, int first) const noexcept;

  model::Capacity capacity_;
  int vocabulary_;
  FastPaths paths_;
  Agenda agenda_;
  int row_count_ = 0;
  int list_words_ = 0;
  std::span<device::Wanted> wanted_;
  int wanted_count_ = 0;
  std::span<device::Summary> summaries_;
  std::span<float> logits_;
  std::span<Place> places_;
  std::span<model::Row> guessed_rows_;
};

}  // namespace gpt2::cuda
