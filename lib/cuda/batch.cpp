#include "cuda/batch.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <type_traits>

#include "cuda/buckets.hpp"

namespace gpt2::cuda {
namespace {

using model::Want;

constexpr device::Row filler_row = {.token = 0, .position = 0, .table = -1, .run = 0};
constexpr device::Wanted filler_wanted = {.row = 0, .target = -1, .top = 0};

/// How many rows from `first` on are of one text.
int text_rows(std::span<const model::Row> rows, int first) {
  int end = first + 1;
  while (end < std::ssize(rows) && rows[end].pages == rows[first].pages) ++end;
  return end - first;
}

/// Stops at the first call that fails.
struct Queue {
  template <class T>
  void copy(const T* to, std::span<T> from, cudaMemcpyKind kind) {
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

double log_sum_exp_of(const device::Summary& summary) {
  return summary.highest + std::log(double{summary.total});
}

}  // namespace

Batch::Batch(const kernels::Kernels& kernels, const model::Capacity& capacity,
             const ModelShape& shape, bool cudnn, Arena& arena)
    : kernels_(kernels),
      capacity_(capacity),
      vocabulary_(shape.vocabulary),
      width_(shape.width),
      stride_(round_up(shape.vocabulary, 16)),
      cudnn_(cudnn),
      agenda_(capacity, arena),
      // The last round is filled up to its bucket.
      wanted_(arena.make<device::Wanted>(capacity.rows + 2 * capacity.logit_rows, Use::other)),
      summaries_(arena.make<device::Summary>(capacity.rows, Use::scratch)),
      logits_(arena.make<float>(
          std::max(
              std::uint64_t{stride_} * capacity.logit_rows,
              std::uint64_t(round_up(shape.width, device::group_inputs)) * (capacity.rows + 2)),
          Use::scratch)),
      places_(arena.make<Place>(capacity.rows, Use::other)),
      best_(arena.make<model::Candidate>(model::max_top, Use::other)),
      scratch_(arena.make<float>(capacity.context, Use::scratch)) {}

cudaError_t Batch::enqueue(std::span<const model::Row> rows, const Layout& layout,
                           const Graphs& graphs, cudaStream_t stream) noexcept {
  layers_queued_.reset();
  if (rows.empty()) return cudaSuccess;
  if (model::layers_needed(rows, layout.layers) < layout.layers ||
      std::ranges::any_of(rows, [](const model::Row& row) { return row.hidden != nullptr; })) {
    layers_queued_ = -1;
  }
  rows_ = rows;
  const int bucket = bucket_for(int(rows.size()), capacity_.rows);
  const int entries = describe(rows, bucket);
  list_wanted(rows);

  Queue queue{stream};
  queue.copy(layout.agenda.bytes(0).data(), agenda_.bytes(entries), cudaMemcpyHostToDevice);
  // Before the body, so that no copy comes between the two graphs.
  if (queue.status == cudaSuccess) queue.status = send_wanted(0, layout, stream);
  if (!has_more()) queue.launch(graphs.body(bucket, agenda_.long_run()->rows > 0));
  if (queue.status != cudaSuccess) return queue.status;
  return has_more() ? enqueue_more(layout, graphs, stream) : enqueue_head(layout, graphs, stream);
}

cudaError_t Batch::enqueue_more(const Layout& layout, const Graphs& graphs,
                                cudaStream_t stream) noexcept {
  const int done = *layers_queued_;
  const device::Activations& residual = layout.head.from;
  const device::Norm& norm = layout.head.norm;
  float* gain = logits_.data();
  float* bias = gain + width_;
  float* states = bias + width_;
  for (std::size_t i = 0; done >= 0 && i < rows_.size(); ++i) {
    model::store_hidden(rows_[i], done, {states + i * residual.stride, width_},
                        {done == layout.layers ? gain : nullptr, bias, norm.epsilon});
  }
  const int last = model::layers_needed(rows_, layout.layers);
  if (done == last) {
    layers_queued_.reset();
    return enqueue_head(layout, graphs, stream);
  }

  int layer = done + 1;
  while (layer < last && !model::wants_hidden(rows_, layer)) ++layer;
  layers_queued_ = layer;
  const int bucket = bucket_for(int(rows_.size()), capacity_.rows);
  Queue queue{stream, graphs.launch_layers(layout, done, layer, bucket)};
  queue.copy(states, std::span(residual.data, rows_.size() * residual.stride),
             cudaMemcpyDeviceToHost);
  if (layer == layout.layers) {
    queue.copy<const float>(gain, {norm.gain, width_}, cudaMemcpyDeviceToHost);
    queue.copy<const float>(bias, {norm.bias, width_}, cudaMemcpyDeviceToHost);
  }
  return queue.status;
}

int Batch::round_bucket(int first) const noexcept {
  return bucket_for(std::min(capacity_.logit_rows, wanted_count_ - first), capacity_.logit_rows);
}

cudaError_t Batch::send_wanted(int first, const Layout& layout, cudaStream_t stream) noexcept {
  if (first >= wanted_count_) return cudaSuccess;
  Queue queue{stream};
  queue.copy(layout.head.picked, wanted_.subspan(first, round_bucket(first)),
             cudaMemcpyHostToDevice);
  return queue.status;
}

cudaError_t Batch::enqueue_head(const Layout& layout, const Graphs& graphs,
                                cudaStream_t stream) noexcept {
  Queue queue{stream};
  for (int first = 0; first < wanted_count_; first += capacity_.logit_rows) {
    const int count = std::min(capacity_.logit_rows, wanted_count_ - first);
    queue.launch(graphs.head(round_bucket(first)));
    queue.copy(&summaries_[first], std::span(layout.summarise.to, count), cudaMemcpyDeviceToHost);
    for (int i = 0; i < count; ++i) {
      if (wanted_[first + i].target >= 0) continue;
      const std::span<float> row(layout.head.to.data + i * layout.head.to.stride, vocabulary_);
      queue.copy(logits_at(places_[wanted_[first + i].row].logits).data(), row,
                 cudaMemcpyDeviceToHost);
    }
    if (queue.status == cudaSuccess) queue.status = send_wanted(first + count, layout, stream);
  }
  return queue.status;
}

int Batch::describe(std::span<const model::Row> rows, int bucket) noexcept {
  const int size = int(rows.size());
  std::fill(agenda_.rows() + size, agenda_.rows() + bucket, filler_row);

  device::LongRun& long_run = *agenda_.long_run() = {};
  for (int first = 0, count = 0; cudnn_ && !has_more() && first < size; first += count) {
    count = text_rows(rows, first);
    if (count <= std::max(long_run.rows, device::run_rows)) continue;
    long_run = {first, count, rows[first].position + count, 0};
  }
  // cuDNN finds the long run's table at the start, and may read all of a context's entries.
  int entries = 0;
  if (long_run.rows > 0) {
    entries = divide_up(capacity_.context, model::page_positions);
    std::fill_n(agenda_.tables(), entries, rows[long_run.first_row].pages[0]);
  }

  for (int first = 0, count = 0; first < size; first += count) {
    count = text_rows(rows, first);
    const bool is_long = long_run.rows > 0 && first == long_run.first_row;
    const int table = is_long ? 0 : entries;
    const int pages = rows[first + count - 1].position / model::page_positions + 1;
    std::copy_n(rows[first].pages, pages, agenda_.tables() + table);
    if (!is_long) entries += pages;
    for (int i = 0; i < count; ++i) {
      const bool starts_run = !is_long && i % device::run_rows == 0;
      agenda_.rows()[first + i] = {.token = rows[first + i].token,
                                   .position = rows[first + i].position,
                                   .table = table,
                                   .run = starts_run ? std::min(device::run_rows, count - i) : 0};
    }
  }
  return entries;
}

void Batch::list_wanted(std::span<const model::Row> rows) noexcept {
  wanted_count_ = 0;
  for (int i = 0, with_logits = 0; i < std::ssize(rows); ++i) {
    const model::Row& row = rows[i];
    if (row.want < Want::score) continue;
    const bool scored = row.want == Want::score;
    places_[i] = {.wanted = wanted_count_, .logits = scored ? 0 : with_logits++};
    // The card finds the candidates, unless controls must come first.
    const int with_padding = row.top + vocabulary_ - row.tokens;
    const bool on_card =
        row.want == Want::candidates && !row.controls.any() && with_padding <= model::max_top;
    wanted_[wanted_count_++] = {.row = i,
                                .target = scored || on_card ? row.target : -1,
                                .top = on_card ? with_padding : 0,
                                .entropy = int(row.wants_entropy)};
  }
  std::fill_n(wanted_.begin() + wanted_count_, 2 * capacity_.logit_rows, filler_wanted);
}

std::span<float> Batch::logits(int row) const noexcept {
  return logits_at(places_[row].logits).first(vocabulary_);
}

model::Candidates Batch::candidates(int row) const noexcept {
  const int wanted = places_[row].wanted;
  if (wanted_[wanted].top == 0)
    return select_candidates(kernels_, rows_[row], logits(row), scratch_, best_);
  const device::Summary& summary = summaries_[wanted];
  int count = 0;
  for (const auto [logit, token] : std::span(summary.top).first(wanted_[wanted].top)) {
    // A faulty card must not make us read beyond the vocabulary.
    if (token >= 0 && token < rows_[row].tokens && count < rows_[row].top)
      best_[count++] = {logit, token};
  }
  const double log_sum_exp = log_sum_exp_of(summary);
  return {best_.first(count), log_sum_exp, !std::isfinite(log_sum_exp)};
}

model::TargetScore Batch::score(int row) const noexcept {
  const device::Summary& summary = summaries_[places_[row].wanted];
  const double entropy = std::log(double{summary.total}) - summary.weighted_gaps / summary.total;
  return {static_cast<float>(summary.target_logit - log_sum_exp_of(summary)), summary.rank,
          static_cast<float>(entropy / std::numbers::ln2)};
}

}  // namespace gpt2::cuda
