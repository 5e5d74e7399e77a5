#include "formats/weights/values.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "base/failure.hpp"
#include "base/units.hpp"
#include "formats/files/cursor.hpp"
#include "model/config.hpp"

namespace gpt2::formats {
namespace {

[[noreturn]] void refuse_zeros(const Tensor& tensor, std::string_view fault) {
  fail_damaged(*tensor.source,
               fmt::format("tensor {} {}, as a stopped download leaves it", tensor.name, fault));
}

/// Minus zero does not count, since a download's gaps have no bit set.
bool is_blank(float value) { return std::bit_cast<std::uint32_t>(value) == 0; }

class StoredFloats final : public model::FloatSource {
 public:
  StoredFloats(const Tensor& tensor, bool as_stored, bool may_have_gaps)
      : tensor_(tensor),
        as_stored_(as_stored),
        may_have_gaps_(may_have_gaps && tensor.shape.size() == 2) {}

  void read(std::uint64_t first, std::span<float> into, Precision precision) const override {
    fetch(first, into);
    check_range(tensor_, into, precision);
    if (may_have_gaps_) refuse_gaps(first, into);
  }

 private:
  static constexpr std::uint64_t least_gap = 256;

  void fetch(std::uint64_t first, std::span<float> into) const {
    as_stored_ ? tensor_.read_as_stored(first, into) : tensor_.read(first, into);
  }

  std::uint64_t row() const { return tensor_.shape[as_stored_ ? 0 : 1]; }

  /// Counts consecutive values that are blank, or that are not, as far as `is_gap` needs. The
  /// count starts at value `at`, or just before it if `backward`.
  std::uint64_t run(std::uint64_t at, bool backward, bool blank) const {
    const std::uint64_t most =
        std::min(std::max(row(), least_gap), backward ? at : tensor_.count() - at);
    std::array<float, 256> buffer;
    for (std::uint64_t done = 0; done < most; done += buffer.size()) {
      const auto values =
          std::span(buffer).first(std::min<std::uint64_t>(buffer.size(), most - done));
      fetch(backward ? at - done - values.size() : at + done, values);
      if (backward) std::ranges::reverse(values);
      const auto other = std::ranges::find(values, !blank, is_blank);
      if (other != values.end()) return done + (other - values.begin());
    }
    return most;
  }

  /// Pruning zeroes whole rows, whole columns, blocks or scattered weights. None of those gives a
  /// run of zeros that breaks off inside a row, right beside a stretch without any zero.
  bool is_gap(std::uint64_t start, std::uint64_t end) const {
    constexpr std::uint64_t least_part_of_row = 8;
    if (end - start < least_gap) return false;
    // A row's worth of values covers every column.
    const std::uint64_t dense = std::max<std::uint64_t>(row(), 64);
    const bool dense_before = run(start, true, false) >= dense;
    const bool dense_after = run(end, false, false) >= dense;
    // The first and last rows of a pruned block are dense on one side.
    if (end - start < row()) return dense_before && dense_after;
    return (dense_before && (row() - start % row()) % row() >= least_part_of_row) ||
           (dense_after && end % row() >= least_part_of_row);
  }

  /// Every gap covers a multiple of `least_gap`, so the search starts only at those values.
  void refuse_gaps(std::uint64_t first, std::span<const float> values) const {
    const std::uint64_t last = first + values.size();
    for (std::uint64_t at = round_up(first, least_gap); at < last;) {
      std::uint64_t start = at;
      std::uint64_t end = at;
      while (end < last && is_blank(values[end - first])) ++end;
      if (end > at) {
        while (start > first && is_blank(values[start - 1 - first])) --start;
        if (start == first) start -= run(start, true, true);
        if (end == last) end += run(end, false, true);
      }
      if (is_gap(start, end)) {
        refuse_zeros(tensor_, fmt::format("has a gap of zeros around value {}", at));
      }
      at = round_up(std::max(end, at + 1), least_gap);
    }
  }

  const Tensor& tensor_;
  bool as_stored_;
  bool may_have_gaps_;
};

void check_halves(const Tensor& tensor, std::span<const std::byte> into) {
  constexpr std::byte exponent{0x7C};
  // Counted, so that the loop vectorises.
  int faults = 0;
  for (std::size_t i = 0; i < into.size() / 2; ++i)
    faults += int((into[2 * i + 1] & exponent) == exponent);
  if (faults == 0) return;
  fail_damaged(*tensor.source, fmt::format("tensor {} holds NaN or infinity", tensor.name));
}

/// Rounding to int8 gives no negative scale, and the head's upper bounds rest on that.
void check_scales(const Tensor& tensor, std::span<const std::byte> scales) {
  check_halves(tensor, scales);
  std::byte signs{};
  for (std::size_t i = 0; i < scales.size() / 2; ++i) signs |= scales[2 * i + 1];
  if (signs < std::byte{0x80}) return;
  fail_damaged(*tensor.source, fmt::format("tensor {} holds a negative scale", tensor.name));
}

class StoredInt8 final : public model::Int8Source {
 public:
  explicit StoredInt8(const Int8Tensors& tensors) : tensors_(tensors) {}

  void read(int first, const model::Int8Rows& into) const override {
    const std::size_t rows = std::clamp(tensors_.outputs - first, 0, into.count);
    const std::size_t row_bytes =
        (into.values.size() + into.scales.size() + into.exact.size()) / into.count;
    std::uint64_t in_block = std::uint64_t(first) * row_bytes;
    const auto read_part = [&](const Tensor* own, std::span<std::byte> part) -> const Tensor& {
      const std::size_t part_row_bytes = part.size() / into.count;
      const bool in_blocks = tensors_.scales == nullptr;
      const Tensor& tensor = in_blocks ? *tensors_.values : *own;
      const std::uint64_t at = in_blocks ? in_block : std::uint64_t(first) * part_row_bytes;
      tensor.source->read(tensor.offset + at, part.first(rows * part_row_bytes));
      std::ranges::fill(part.subspan(rows * part_row_bytes), std::byte{});
      in_block += rows * part_row_bytes;
      return tensor;
    };
    read_part(tensors_.values, into.values);
    check_scales(read_part(tensors_.scales, into.scales), into.scales);
    if (!into.exact.empty()) check_halves(read_part(tensors_.exact, into.exact), into.exact);
  }

  void read_exact_inputs(std::span<int> into) const override {
    const Tensor& tensor = *tensors_.exact_inputs;
    tensor.source->read(tensor.offset, std::as_writable_bytes(into));
    for (const int input : into) {
      if (input >= -1 && input < tensors_.inputs) continue;
      fail_damaged(*tensor.source, fmt::format("tensor {} names the input {}", tensor.name, input));
    }
  }

 private:
  Int8Tensors tensors_;
};

/// How many of the values just before number `count`, in the file's order, have no bit set.
std::uint64_t zeros_before(const Tensor& tensor, std::uint64_t count) {
  std::array<float, 1024> buffer;
  for (std::uint64_t end = count; end > 0;) {
    const auto values = std::span(buffer).first(std::min<std::uint64_t>(buffer.size(), end));
    end -= values.size();
    tensor.is_column_major() ? tensor.read_as_stored(end, values) : tensor.read(end, values);
    for (std::size_t i = values.size(); i > 0; --i) {
      if (!is_blank(values[i - 1])) return count - end - i;
    }
  }
  return count;
}

/// A tensor that an adapter replaces counts as used, though its type and shape were never checked.
bool is_readable(const Tensor& tensor) {
  const auto is_size = [](std::int64_t size) { return size > 0 && size <= model::max_count; };
  return is_float(tensor.type) && !tensor.all_zeros && !tensor.shape.empty() &&
         tensor.shape.size() <= 2 && std::ranges::all_of(tensor.shape, is_size);
}

bool is_embedding(const Tensor& tensor) {
  return tensor.key.ends_with("wte.weight") || tensor.key.ends_with("lm_head.weight");
}

/// Biases start as zeros, and so does one factor of each LoRA pair. They may never be trained.
bool may_be_all_zeros(const Tensor& tensor) {
  const std::string& key = tensor.key;
  const bool is_table = key.starts_with("wte.") || key.starts_with("wpe.");
  return key.ends_with(".bias") || key.ends_with(is_table ? ".lora_A" : ".lora_B");
}

/// Whether a file ends in more zeros than a sound model would. A model's own zeros fill whole rows:
/// its padding, and a few added tokens that were never trained.
bool is_cut_short(const Tensor& tensor, std::uint64_t zeros, int tokens) {
  constexpr std::uint64_t least_values = 32;
  constexpr std::int64_t untrained_rows = 8;
  const auto row = static_cast<std::uint64_t>(
      tensor.shape[tensor.is_column_major() ? 0 : tensor.shape.size() - 1]);
  if (zeros % row != 0) {
    // In a sparse matrix, the row before ends in zeros too.
    const std::uint64_t row_start = tensor.count() - (zeros / row + 1) * row;
    return zeros >= least_values && zeros_before(tensor, row_start) == 0;
  }
  const std::int64_t padding =
      is_embedding(tensor) ? std::max<std::int64_t>(tensor.shape[0] - tokens, 0) : 0;
  return static_cast<std::int64_t>(zeros / row) > padding + untrained_rows;
}

}  // namespace

void check_range(const Tensor& tensor, std::span<const float> values, Precision precision) {
  // Below f32, weights or their scales are f16. Half its range leaves room for int8's rotation.
  const float limit = precision == Precision::f32 ? std::numeric_limits<float>::max() : 32768;
  // As integers, NaN is above every limit, and the loop vectorises.
  const auto beyond = [top = std::bit_cast<std::int32_t>(limit)](float value) {
    return (std::bit_cast<std::int32_t>(value) & 0x7FFFFFFF) > top;
  };
  int faults = 0;
  for (const float value : values) faults += int(beyond(value));
  if (faults == 0) return;

  const float value = *std::ranges::find_if(values, beyond);
  fail(ErrorCode::bad_model, "tensor {} in {} holds {}; {}", tensor.name, tensor.source->name(),
       std::isnan(value) ? "NaN" : fmt::format("{}", value),
       std::isfinite(value) ? "only `precision = f32` can hold that"
                            : "its training diverged, so use an earlier checkpoint");
}

std::shared_ptr<const model::FloatSource> float_source(const Tensor& tensor, bool as_stored,
                                                       bool may_have_gaps) {
  return std::make_shared<StoredFloats>(tensor, as_stored, may_have_gaps);
}

std::shared_ptr<const model::Int8Source> int8_source(const Int8Tensors& tensors) {
  return std::make_shared<StoredInt8>(tensors);
}

bool same_values(const Tensor& a, const Tensor& b) {
  if (a.source == b.source && a.offset == b.offset && a.strides == b.strides && a.type == b.type) {
    return true;
  }
  constexpr std::size_t piece = 8 << 10;
  const auto read =
      a.is_column_major() && b.is_column_major() ? &Tensor::read_as_stored : &Tensor::read;
  std::vector<float> buffer(2 * piece);
  for (std::uint64_t first = 0; first < a.count(); first += piece) {
    const std::size_t count = std::min<std::uint64_t>(piece, a.count() - first);
    (a.*read)(first, std::span(buffer).first(count));
    (b.*read)(first, std::span(buffer).subspan(piece, count));
    // As bits, so that a NaN equals itself.
    if (std::memcmp(buffer.data(), &buffer[piece], count * sizeof(float)) != 0) return false;
  }
  return true;
}

bool is_all_zeros(const Tensor& tensor) {
  return zeros_before(tensor, tensor.count()) == tensor.count();
}

void refuse_zero_filled(const StateDict& state_dict, int tokens) {
  std::vector<const Source*> checked;
  for (const Checksum& checksum : state_dict.checksums) {
    if (checked.empty() || checked.back() != checksum.source) checked.push_back(checksum.source);
  }
  std::vector<const Tensor*> tensors;
  for (const Tensor& tensor : state_dict.tensors) {
    const bool is_checked = std::ranges::find(checked, tensor.source) != checked.end();
    if (tensor.used && is_readable(tensor) && !is_checked) tensors.push_back(&tensor);
  }
  // Each file from its end to its start.
  std::ranges::sort(tensors, [](const Tensor* a, const Tensor* b) {
    return a->source != b->source ? a->source->name() < b->source->name() : a->offset > b->offset;
  });

  const Source* past_tail = nullptr;
  for (const Tensor* tensor : tensors) {
    const std::uint64_t zeros = zeros_before(*tensor, tensor->count());
    if (zeros == tensor->count()) {
      // A gain or a table of positions may be zero by design, unless it ends the file.
      const bool is_matrix = tensor->shape.size() == 2 && tensor->key != "wpe.weight";
      if (!may_be_all_zeros(*tensor) && (is_matrix || tensor->source != past_tail)) {
        refuse_zeros(*tensor, "is all zeros");
      }
    } else if (tensor->source != past_tail) {
      past_tail = tensor->source;
      if (is_cut_short(*tensor, zeros, tokens)) {
        refuse_zeros(*tensor, fmt::format("ends in {} zeros", zeros));
      }
    }
  }
}

}  // namespace gpt2::formats
