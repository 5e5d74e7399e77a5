#include "cpu/weight_loader.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <numeric>

#include "cpu/packer.hpp"
#include "cpu/sifter.hpp"
#include "cpu/workers.hpp"

namespace gpt2::cpu {

using kernels::group_inputs;

const float* WeightLoader::place(const model::Weight& weight, Arena& arena) {
  const auto count =
      round_up<std::uint64_t>(std::uint64_t(weight.rows) * weight.columns, group_inputs);
  return floats_.emplace_back(Floats{weight, arena.take<float>(count, Use::weights)}).to.data();
}

kernels::Norm WeightLoader::place(const model::Norm& norm, Arena& arena) {
  return {place(norm.gain, arena), place(norm.bias, arena), norm.epsilon};
}

kernels::Matrix WeightLoader::place(const model::Matrix& matrix, Arena& arena,
                                    const model::Norm* outliers_from) {
  for (const Packed& placed : matrices_) {
    if (placed.source.is_same_as(matrix)) return placed.to;
  }
  const bool has_exact_columns = outliers_from != nullptr && precision_ == Precision::int8;
  Packed packed{matrix,
                matrix_layout(matrix.inputs(), matrix.outputs(), precision_, has_exact_columns),
                {},
                {}};
  if (has_exact_columns) {
    packed.gains = outliers_from->gain;
    packed.exact_columns = arena.take<int>(kernels::exact_inputs, Use::weights);
    packed.to.exact_columns = packed.exact_columns.data();
  }
  if (has_exact_columns && Sifter::suits(kernels_, packed.to)) packed.to = split_layout(packed.to);
  packed.to.panels = arena.take<std::byte>(bytes_of(packed.to), Use::weights).data();
  return matrices_.emplace_back(packed).to;
}

std::uint64_t WeightLoader::staging_bytes() const {
  std::size_t floats = 0;
  for (const Packed& matrix : matrices_)
    floats = std::max(floats, staging_floats(matrix.source, matrix.to));
  return floats * threads_ * sizeof(float);
}

/// Reads and converts in chunks, on all threads, straight into place.
class WeightLoader::Run final : Work {
 public:
  explicit Run(const WeightLoader& loader)
      : loader_(loader),
        staging_(loader.staging_bytes() / sizeof(float)),
        next_of_stripe_(loader.threads_) {
    for (const Packed& matrix : loader.matrices_) items_.push_back({.matrix = &matrix});
    for (const Floats& floats : loader.floats_) items_.push_back({.floats = &floats});
    if (loader.in_order_) std::ranges::sort(items_, {}, &Item::offset);
    for (const Item& item : items_) {
      ends_.push_back(item.matrix ? divide_up(item.matrix->source.outputs(), chunk_outputs) : 1);
    }
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    for (int stripe = 0; stripe < loader.threads_; ++stripe)
      next_of_stripe_[stripe] = start_of(stripe);
  }

  void run(const std::function<void(double)>& progress) {
    for (const Packed& matrix : loader_.matrices_) {
      if (matrix.exact_columns.empty()) continue;
      choose_exact_columns(matrix.source, matrix.gains, matrix.exact_columns, staging_);
    }

    Workers workers(loader_.threads_);
    // One phase, as no chunk needs another.
    workers.begin(*this, std::span(ends_).last(1));
    do {
      progress(double(done_.load()) / ends_.back());
    } while (!workers.run(Clock::now() + std::chrono::milliseconds(10)));
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// One of the two is null.
  struct Item {
    const Packed* matrix = nullptr;
    const Floats* floats = nullptr;

    std::uint64_t offset() const {
      return (matrix ? matrix->source.weight : floats->source).offset;
    }
  };

  int start_of(int stripe) const {
    return static_cast<int>(std::int64_t{ends_.back()} * stripe / loader_.threads_);
  }

  /// Each thread has a stripe of the chunks, and then helps with the others'. Two that first touch
  /// a huge page together would each have the system clear one.
  int claim_chunk(int thread) {
    for (int stripe = thread;; stripe = (stripe + 1) % loader_.threads_) {
      const int chunk = next_of_stripe_[stripe]++;
      if (chunk < start_of(stripe + 1)) return chunk;
    }
  }

  void run_tile(int /*phase*/, int /*tile*/, int thread) noexcept override {
    if (failed_.load()) return;
    const int chunk = claim_chunk(thread);
    const std::size_t item = std::ranges::upper_bound(ends_, chunk) - ends_.begin();
    try {
      load(items_[item], chunk - (item == 0 ? 0 : ends_[item - 1]), thread);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    ++done_;
  }

  void load(const Item& item, int chunk, int thread) {
    if (item.matrix != nullptr) return load(*item.matrix, chunk, thread);
    const Floats& floats = *item.floats;
    const std::size_t count = std::size_t(floats.source.rows) * floats.source.columns;
    floats.source.read(0, 0, floats.to.first(count), Precision::f32);
    std::ranges::fill(floats.to.subspan(count), 0.F);
  }

  void load(const Packed& matrix, int chunk, int thread) {
    const int first = chunk * chunk_outputs;
    const kernels::Matrix to = from_block(matrix.to, first / kernels::block_outputs);
    const std::size_t share = staging_.size() / loader_.threads_;
    pack_chunk(loader_.kernels_, matrix.source, first, to,
               std::span(staging_).subspan(thread * share, share));
  }

  const WeightLoader& loader_;
  std::vector<float> staging_;
  std::vector<Item> items_;
  std::vector<int> ends_;  ///< Where each item's chunks end.
  std::vector<std::atomic<int>> next_of_stripe_;
  std::atomic<int> done_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

void WeightLoader::load(const std::function<void(double)>& progress) { Run(*this).run(progress); }

}  // namespace gpt2::cpu
