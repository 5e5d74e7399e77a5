#include "formats/adapter/merge.hpp"

#include <algorithm>
#include <mutex>

#include "formats/weights/values.hpp"

namespace gpt2::formats {
namespace {

/// A slot has the left factor for this many rows, so that an embedding's is never held whole.
constexpr int slot_rows = 4096;
/// Sums for this many columns stay in registers.
constexpr std::size_t block_columns = 32;

/// Fills `into` as [rank][count], for the rows or columns from `first` on.
void read_factor(const LowRank::Factor& factor, std::size_t rank, std::size_t first,
                 std::span<float> into) {
  if (factor.tensor == nullptr) return std::fill(into.begin(), into.end(), 1.F);
  const Tensor& tensor = *factor.tensor;
  const std::size_t count = into.size() / rank;
  if (factor.rank_first) {
    for (std::size_t k = 0; k < rank; ++k) {
      tensor.read(k * tensor.shape.back() + first, into.subspan(k * count, count));
    }
  } else {
    std::array<float, 2048> buffer;
    for (std::size_t done = 0; done < into.size(); done += buffer.size()) {
      const auto piece = std::span(buffer).first(std::min(buffer.size(), into.size() - done));
      tensor.read(first * rank + done, piece);
      for (std::size_t i = 0; i < piece.size(); ++i) {
        into[(done + i) % rank * count + (done + i) / rank] = piece[i];
      }
    }
  }
  check_range(tensor, into, Precision::f32);
}

}  // namespace

class Merger::Merged final : public model::FloatSource {
 public:
  Merged(Merger& merger, model::Weight base, const LowRank& change)
      : merger_(merger), base_(std::move(base)), change_(change) {}

  /// The last block of a row may read beyond the right factor.
  std::size_t slot_values() const {
    return right_values() + rank() * std::min(base_.rows, slot_rows) + block_columns;
  }

  void read(std::uint64_t first, std::span<float> into, Precision precision) const override {
    base_.source->read(first, into, precision);
    const auto columns = static_cast<std::size_t>(base_.columns);
    for (std::span<float> rest = into; !rest.empty();) {
      const std::size_t column = first % columns;
      const std::size_t count = std::min(columns - column, rest.size());
      add_to_row(static_cast<int>(first / columns), column, rest.first(count));
      first += count;
      rest = rest.subspan(count);
    }
    check_range(*change_.right.tensor, into, precision);
  }

 private:
  std::size_t rank() const { return change_.rank; }
  std::size_t right_values() const { return rank() * base_.columns; }
  std::size_t rows_from(int first_row) const { return std::min(base_.rows - first_row, slot_rows); }

  void add_to_row(int row, std::size_t column, std::span<float> values) const {
    const int first_row = row / slot_rows * slot_rows;
    {
      const std::shared_lock lock(merger_.mutex_);
      if (const Slot* slot = find(first_row)) return add(*slot, row, column, values);
    }
    const std::unique_lock lock(merger_.mutex_);
    const Slot* slot = find(first_row);
    add(slot != nullptr ? *slot : load(first_row), row, column, values);
  }

  const Slot* find(int first_row) const {
    for (const Slot& slot : merger_.slots_) {
      if (slot.owner == this && slot.first_row == first_row) return &slot;
    }
    return nullptr;
  }

  const Slot& load(int first_row) const {
    Slot& slot = merger_.slots_[merger_.oldest_++ % merger_.slots_.size()];
    slot.owner = nullptr;  // In case a read fails.
    slot.values.resize(merger_.slot_values_);
    const std::span values(slot.values);
    read_factor(change_.right, rank(), 0, values.first(right_values()));
    read_factor(change_.left, rank(), first_row,
                values.subspan(right_values(), rank() * rows_from(first_row)));
    slot.owner = this;
    slot.first_row = first_row;
    return slot;
  }

  /// Each sum runs over k in order, and vectors span only columns, so no width changes a bit.
  void add(const Slot& slot, int row, std::size_t column, std::span<float> values) const {
    const std::size_t rows = rows_from(slot.first_row);
    for (std::size_t done = 0; done < values.size(); done += block_columns) {
      const float* left = &slot.values[right_values() + (row - slot.first_row)];
      const float* right = &slot.values[column + done];
      std::array<float, block_columns> sums{};
      for (std::size_t k = 0; k < rank(); ++k, right += base_.columns) {
        const float factor = left[k * rows];
        for (std::size_t i = 0; i < block_columns; ++i) sums[i] += factor * right[i];
      }
      const std::size_t count = std::min(block_columns, values.size() - done);
      for (std::size_t i = 0; i < count; ++i) values[done + i] += change_.scale * sums[i];
    }
  }

  Merger& merger_;
  model::Weight base_;
  LowRank change_;
};

std::shared_ptr<const model::FloatSource> Merger::merged(const model::Weight& base,
                                                         const LowRank& change) {
  auto source = std::make_shared<Merged>(*this, base, change);
  slot_values_ = std::max(slot_values_, source->slot_values());
  ++merged_count_;
  return source;
}

std::uint64_t Merger::memory_bytes() const {
  constexpr std::uint64_t block_overhead = 64;
  return slots_.size() * slot_values_ * sizeof(float) +
         merged_count_ * (sizeof(Merged) + block_overhead);
}

}  // namespace gpt2::formats
