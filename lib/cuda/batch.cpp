#include "cuda/batch.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

namespace gpt2::cuda {
namespace {

using model::Want;

constexpr device::Row padding_row = {.token = 0, .position = 0, .table = -1, .run = 0};
constexpr device::Controls no_controls = {{}, {}, 1, 0, {}, {}};
constexpr device::Wanted without_summary = {0, -1, 0, 0, no_controls};

/// How many rows from `first` on are of one sequence.
int sequence_rows(std::span<const model::Row> rows, int first) {
  int end = first + 1;
  while (end < std::ssize(rows) && rows[end].pages == rows[first].pages) ++end;
  return end - first;
}

double log_sum_exp_of(const device::Summary& summary) {
  return summary.highest + std::log(double{summary.total});
}

template <class T>
bool same_bytes(const T* one, const T* other, int count) {
  return std::memcmp(one, other, count * sizeof(T)) == 0;
}

}  // namespace

Batch::Batch(const model::Capacity& capacity, int vocabulary, const FastPaths& paths,
             std::span<float> logits, Arena& arena)
    : capacity_(capacity),
      vocabulary_(vocabulary),
      paths_(paths),
      agenda_(capacity, vocabulary, arena),
      // The last round is padded to its bucket.
      wanted_(arena.make<device::Wanted>(capacity.rows + 2 * capacity.logit_rows, Use::other)),
      summaries_(arena.take<device::Summary>(capacity.rows, Use::scratch)),
      logits_(logits),
      places_(arena.make<Place>(capacity.rows, Use::other)),
      guessed_rows_(arena.make<model::Row>(capacity.sequences, Use::other)) {}

void Batch::describe(std::span<const model::Row> rows, bool in_one_graph) noexcept {
  describe_rows(rows, paths_.cudnn && in_one_graph);
  describe_wanted(rows);
}

bool Batch::describe_next(const Batch& before, std::span<const model::Row> rows) noexcept {
  // The draw reads the summaries, of which the card keeps only one round.
  if (!paths_.lookahead || before.wanted_count_ > capacity_.logit_rows) return false;
  int count = 0;
  for (int end = 0; end < std::ssize(rows); ++count) {
    end += sequence_rows(rows, end);
    const model::Row& last = rows[end - 1];
    if (last.want != Want::candidates || !last.draw || !before.has_summary(end - 1) ||
        before.places_[end - 1].wanted != count)
      return false;
    agenda_.odds()[count] = {.sharpness = 1 / std::max(last.draw->temperature, 1e-30F),
                             .top_k = std::min(last.draw->top_k, last.top),
                             .top_p = last.draw->top_p,
                             .min_p = last.draw->min_p,
                             .fraction = last.draw->fraction};
    guessed_rows_[count] = last;
    ++guessed_rows_[count].position;
  }
  describe(guessed_rows_.first(count));
  // The room for logits on the host belongs to the batch before.
  return std::ranges::all_of(wanted_.first(count), [](const auto& row) { return row.target >= 0; });
}

bool Batch::is_same_as(const Batch& other) const noexcept {
  return row_count_ == other.row_count_ && wanted_count_ == other.wanted_count_ &&
         list_words_ == other.list_words_ &&
         same_bytes(agenda_.rows(), other.agenda_.rows(), row_count_) &&
         same_bytes(agenda_.lists(), other.agenda_.lists(), list_words_) &&
         same_bytes(wanted_.data(), other.wanted_.data(), wanted_count_);
}

template <class T>
device::List Batch::add_list(std::span<const T> items) noexcept {
  static_assert(sizeof(T) % sizeof(std::int32_t) == 0);
  const device::List list = {list_words_, int(items.size_bytes() / sizeof(std::int32_t))};
  if (list.size > 0) std::memcpy(agenda_.lists() + list.first, items.data(), items.size_bytes());
  list_words_ += list.size;
  return list;
}

void Batch::describe_rows(std::span<const model::Row> rows, bool cudnn) noexcept {
  row_count_ = int(rows.size());
  std::fill(agenda_.rows() + row_count_, agenda_.rows() + bucket(), padding_row);
  const auto table_of = [&](int first, int count) {
    return std::span(rows[first].pages,
                     rows[first + count - 1].position / model::page_positions + 1);
  };

  device::LongRun& long_run = *agenda_.long_run() = {};
  for (int first = 0, count = 0; cudnn && first < row_count_; first += count) {
    count = sequence_rows(rows, first);
    if (count <= std::max(long_run.rows, device::run_rows)) continue;
    long_run = {first, count, rows[first].position + count, 0};
  }
  // cuDNN finds the long run's table at the start, and may read all of a context's entries.
  list_words_ = 0;
  if (long_run.rows > 0) {
    list_words_ = divide_up(capacity_.context, model::page_positions);
    std::fill_n(agenda_.lists(), list_words_, rows[long_run.first_row].pages[0]);
    std::ranges::copy(table_of(long_run.first_row, long_run.rows), agenda_.lists());
  }

  for (int first = 0, count = 0; first < row_count_; first += count) {
    count = sequence_rows(rows, first);
    const bool is_long = long_run.rows > 0 && first == long_run.first_row;
    const int table = is_long ? 0 : add_list(table_of(first, count)).first;
    for (int i = 0; i < count; ++i) {
      const bool starts_run = !is_long && i % device::run_rows == 0;
      agenda_.rows()[first + i] = {.token = rows[first + i].token,
                                   .position = rows[first + i].position,
                                   .table = table,
                                   .run = starts_run ? std::min(device::run_rows, count - i) : 0};
    }
  }
}

void Batch::describe_wanted(std::span<const model::Row> rows) noexcept {
  wanted_count_ = 0;
  for (int i = 0, with_logits = 0; i < std::ssize(rows); ++i) {
    const model::Row& row = rows[i];
    if (row.want < Want::score) continue;
    places_[i] = {.wanted = wanted_count_, .logits = row.want == Want::score ? 0 : with_logits++};
    device::Wanted& wanted = wanted_[wanted_count_++] = without_summary;
    wanted.row = i;
    if (row.want == Want::score) wanted.target = row.target;
    if (row.want != Want::candidates || !paths_.candidates) continue;
    if (const auto controls = describe_controls(row))
      wanted = {i, 0, row.top, row.tokens, *controls};
  }
  std::fill_n(wanted_.begin() + wanted_count_, 2 * capacity_.logit_rows, without_summary);
}

/// None if the lists have no room for them. The host then applies them to all of the row's logits.
std::optional<device::Controls> Batch::describe_controls(const model::Row& row) noexcept {
  const model::Controls& controls = row.controls;
  const bool needs_text = controls.repetition_penalty != 1 || controls.no_repeat_ngram > 0;
  const std::span<const Token> seen = controls.seen.first(needs_text ? row.position : 0);
  const std::size_t words =
      2 * controls.bias.size() + seen.size() + controls.excluded.size() + controls.mask.size();
  if (list_words_ + words > agenda_.list_room()) return {};
  return device::Controls{.bias = add_list(controls.bias),
                          .seen = add_list(seen),
                          .repetition_penalty = controls.repetition_penalty,
                          .no_repeat_ngram = controls.no_repeat_ngram,
                          .excluded = add_list(controls.excluded),
                          .mask = add_list(controls.mask)};
}

void Batch::send(Queue& queue, const Layout& layout) const noexcept {
  queue.copy(layout.agenda.bytes(0).data(), agenda_.bytes(list_words_), cudaMemcpyHostToDevice);
  send_round(queue, layout, 0);  // Now, so that no copy comes between the body and the head.
}

void Batch::send_round(Queue& queue, const Layout& layout, int first) const noexcept {
  if (first >= wanted_count_) return;
  queue.copy(layout.head.picked, wanted_.subspan(first, round_bucket(first)),
             cudaMemcpyHostToDevice);
}

void Batch::draw_tokens(Queue& queue, const Layout& layout) const noexcept {
  if (queue.status != cudaSuccess) return;
  const device::Draw stage{layout.summarise.to, layout.agenda.odds(), layout.agenda.rows()};
  queue.status = device::draw(stage, row_count_, queue.stream);
  queue.copy(agenda_.rows(), std::span(stage.to, row_count_), cudaMemcpyDeviceToHost);
}

void Batch::compute_body(Queue& queue, const Graphs& graphs) const noexcept {
  queue.launch(graphs.body(bucket(), agenda_.long_run()->rows > 0));
}

void Batch::compute_head(Queue& queue, const Layout& layout, const Graphs& graphs) const noexcept {
  for (int first = 0; first < wanted_count_; first += capacity_.logit_rows) {
    const int count = round_size(first);
    queue.launch(graphs.head(round_bucket(first)));
    queue.copy(&summaries_[first], std::span(layout.summarise.to, count), cudaMemcpyDeviceToHost);
    for (int i = 0; i < count; ++i) {
      const int row = wanted_[first + i].row;
      if (has_summary(row)) continue;
      const std::span<float> from(layout.head.to.data + i * layout.head.to.stride, vocabulary_);
      queue.copy(logits(row).data(), from, cudaMemcpyDeviceToHost);
    }
    send_round(queue, layout, first + count);
  }
}

model::TargetScore Batch::score(int row) const noexcept {
  const device::Summary& summary = summaries_[places_[row].wanted];
  const double entropy = std::log(double{summary.total}) - summary.weighted_gaps / summary.total;
  return {static_cast<float>(summary.target_logit - log_sum_exp_of(summary)), summary.rank,
          static_cast<float>(entropy / std::numbers::ln2)};
}

model::Candidates Batch::candidates(int row, std::span<model::Candidate> into) const noexcept {
  const device::Wanted& wanted = wanted_[places_[row].wanted];
  const device::Summary& summary = summaries_[places_[row].wanted];
  int count = 0;
  for (const auto [logit, token] : std::span(summary.top).first(wanted.top)) {
    // The token is checked so that a faulty card cannot make the host read beyond the vocabulary.
    if (logit > model::never && token >= 0 && token < wanted.tokens) into[count++] = {logit, token};
  }
  const double log_sum_exp = log_sum_exp_of(summary);
  return {into.first(count), log_sum_exp, !std::isfinite(log_sum_exp)};
}

std::span<float> Batch::logits(int row) const noexcept {
  return logits_.subspan(places_[row].logits * logits_stride(vocabulary_), vocabulary_);
}

}  // namespace gpt2::cuda
