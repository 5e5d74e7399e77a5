#include "cpu/weight_store.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <exception>
#include <numeric>

#include "cpu/workers.hpp"

namespace gpt2::cpu {
namespace {

using kernels::group_inputs;
using kernels::lanes;

/// Outputs that one thread loads at a time. A group of them, 384 KiB, stays in its own cache.
constexpr int chunk_outputs = 12 * kernels::block_outputs;
constexpr std::size_t chunk_bytes = 4 << 20;

int padded_outputs(const model::Matrix& matrix) {
  return round_up(matrix.outputs(), kernels::block_outputs);
}

}  // namespace

kernels::Matrix matrix_layout(int inputs, Precision precision, bool has_exact_columns) {
  constexpr std::size_t half_vector = lanes * sizeof(std::uint16_t);
  kernels::Matrix layout{};
  layout.groups = divide_up(inputs, group_inputs);
  std::size_t weight_bytes = 1;
  if (precision == Precision::int8) {
    layout.format = kernels::Format::int8;
    layout.scales_offset = has_exact_columns ? kernels::exact_inputs * half_vector : 0;
    layout.groups_offset = layout.scales_offset + round_up(layout.groups, 2) * half_vector;
  } else {
    layout.format = precision == Precision::f16 ? kernels::Format::f16 : kernels::Format::f32;
    weight_bytes = precision == Precision::f16 ? 2 : 4;
  }
  layout.panel_bytes = layout.groups_offset + weight_bytes * layout.groups * group_inputs * lanes;
  return layout;
}

const float* WeightStore::place(const model::Weight& weight, Arena& arena) {
  const auto count =
      round_up<std::uint64_t>(std::uint64_t(weight.rows) * weight.columns, group_inputs);
  return floats_.emplace_back(Floats{weight, arena.take<float>(count, Use::weights)}).to.data();
}

kernels::Norm WeightStore::place(const model::Norm& norm, Arena& arena) {
  return {place(norm.gain, arena), place(norm.bias, arena), norm.epsilon};
}

kernels::Matrix WeightStore::place(const model::Matrix& matrix, Arena& arena,
                                   const model::Norm* outliers_from) {
  for (const Packed& placed : matrices_) {
    if (placed.source.weight.tensor == matrix.weight.tensor) return placed.to;
  }
  const bool has_exact_columns = outliers_from != nullptr && precision_ == Precision::int8;
  Packed packed{matrix, matrix_layout(matrix.inputs(), precision_, has_exact_columns), {}, {}};
  if (has_exact_columns) {
    packed.gains = outliers_from->gain;
    packed.exact_columns = arena.take<int>(kernels::exact_inputs, Use::weights);
    packed.to.exact_columns = packed.exact_columns.data();
  }
  const std::uint64_t panels = padded_outputs(matrix) / lanes;
  packed.to.panels = arena.take<std::byte>(panels * packed.to.panel_bytes, Use::weights).data();
  return matrices_.emplace_back(packed).to;
}

void WeightStore::place_staging(Arena& arena) {
  std::uint64_t floats = 0;
  for (const Packed& matrix : matrices_) {
    const model::Matrix& source = matrix.source;
    floats = std::max<std::uint64_t>(
        floats, source.row_per_output
                    ? lanes * source.inputs()
                    : group_inputs * std::min(chunk_outputs, padded_outputs(source)));
  }
  staging_ = arena.take<float>(floats * threads_, Use::scratch);
}

/// Reads and converts in chunks, on all threads, straight into place.
class WeightStore::Loader final : Work {
 public:
  explicit Loader(const WeightStore& store) : store_(store) {
    for (const Packed& matrix : store.matrices_) {
      tiles_.push_back(divide_up(matrix.source.outputs(), chunk_outputs));
    }
    for (const std::span<std::byte> blank : store.blanks_) {
      tiles_.push_back(static_cast<int>(divide_up(blank.size(), chunk_bytes)));
    }
    // One phase, as no chunk needs another. These become each item's end within it.
    std::partial_sum(tiles_.begin(), tiles_.end(), tiles_.begin());
  }

  void run(const std::function<void(double)>& progress) {
    for (const Floats& floats : store_.floats_) {
      const std::size_t count = std::size_t(floats.source.rows) * floats.source.columns;
      floats.source.read(0, 0, floats.to.first(count), Precision::f32);
      std::ranges::fill(floats.to.subspan(count), 0.F);
    }
    for (const Packed& matrix : store_.matrices_) choose_exact_columns(matrix);

    Workers workers(store_.threads_);
    workers.begin(*this, std::span(tiles_).last(1));
    while (!workers.run(Clock::now() + std::chrono::milliseconds(10))) {
      progress(double(done_.load()) / tiles_.back());
    }
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  /// GPT-2's last layer norm blows a few dimensions up to hundreds of times the others' size, and
  /// its gains tell which.
  void choose_exact_columns(const Packed& matrix) const {
    if (matrix.exact_columns.empty()) return;
    const std::span gains = store_.staging_.first(matrix.source.inputs());
    matrix.gains.read(0, 0, gains, Precision::f32);
    for (float& gain : gains) gain = std::abs(gain);
    for (int& column : matrix.exact_columns) {
      const auto largest = std::ranges::max_element(gains);
      column = *largest < 0 ? -1 : static_cast<int>(largest - gains.begin());
      *largest = -1;
    }
  }

  void run_tile(int /*phase*/, int tile, int thread) noexcept override {
    if (failed_.load()) return;
    const std::size_t item = std::ranges::upper_bound(tiles_, tile) - tiles_.begin();
    const int chunk = tile - (item == 0 ? 0 : tiles_[item - 1]);
    try {
      if (item < store_.matrices_.size()) {
        const std::size_t share = store_.staging_.size() / store_.threads_;
        load_chunk(store_.matrices_[item], chunk * chunk_outputs,
                   store_.staging_.subspan(thread * share, share));
      } else {
        const auto rest =
            store_.blanks_[item - store_.matrices_.size()].subspan(chunk * chunk_bytes);
        std::ranges::fill(rest.first(std::min(chunk_bytes, rest.size())), std::byte{});
      }
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
    ++done_;
  }

  void load_chunk(const Packed& matrix, int first, std::span<float> staging) const {
    const int end = std::min(first + chunk_outputs, padded_outputs(matrix.source));
    for (int panel = first / lanes; panel < end / lanes; ++panel) {
      std::fill_n(matrix.to.panels + panel * matrix.to.panel_bytes, matrix.to.groups_offset,
                  std::byte{});
      if (matrix.source.row_per_output) load_panel(matrix, panel, staging);
    }
    for (int group = 0; !matrix.source.row_per_output && group < matrix.to.groups; ++group) {
      load_group(matrix, group, first, end - first, staging);
    }
  }

  /// From a tensor with a row for each input.
  void load_group(const Packed& matrix, int group, int first, int outputs,
                  std::span<float> staging) const {
    const model::Weight& weight = matrix.source.weight;
    const int rows = std::min(group_inputs, weight.rows - group * group_inputs);
    const int columns = std::min(outputs, weight.columns - first);
    const std::size_t stride = outputs;
    if (rows < group_inputs || columns < outputs) std::ranges::fill(staging, 0.F);

    // Whole rows without padding come in one read.
    const int at_once = weight.columns == outputs ? rows : 1;
    for (int row = 0; row < rows; row += at_once) {
      weight.read(group * group_inputs + row, first,
                  staging.subspan(row * stride, std::size_t(at_once) * columns), store_.precision_);
    }
    for (int output = 0; output < outputs; output += lanes) {
      store_.kernels_.pack(matrix.to, (first + output) / lanes, group, &staging[output], stride);
    }
  }

  /// From a tensor with a row for each output.
  void load_panel(const Packed& matrix, int panel, std::span<float> staging) const {
    const model::Weight& weight = matrix.source.weight;
    const std::size_t width = weight.columns;
    const int rows = std::clamp(weight.rows - panel * lanes, 0, lanes);
    weight.read(panel * lanes, 0, staging.first(rows * width), store_.precision_);

    for (int group = 0; group < matrix.to.groups; ++group) {
      const int first = group * group_inputs;
      const int inputs = std::min(group_inputs, weight.columns - first);
      std::array<std::array<float, lanes>, group_inputs> turned{};
      for (int row = 0; row < rows; ++row) {
        for (int i = 0; i < inputs; ++i) turned[i][row] = staging[row * width + first + i];
      }
      store_.kernels_.pack(matrix.to, panel, group, turned[0].data(), lanes);
    }
  }

  const WeightStore& store_;
  std::vector<int> tiles_;
  std::atomic<int> done_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

void WeightStore::load(const std::function<void(double)>& progress) { Loader(*this).run(progress); }

}  // namespace gpt2::cpu
