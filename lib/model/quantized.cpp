#include "model/quantized.hpp"

#include <algorithm>

#include "base/cursor.hpp"
#include "base/failure.hpp"

namespace gpt2::model {
namespace {

using checkpoint::Tensor;

void read_rows(const Tensor& tensor, int first, int count, std::span<std::byte> into) {
  const std::size_t row_bytes = into.size() / count;
  const std::size_t bytes = std::clamp<std::int64_t>(tensor.shape[0] - first, 0, count) * row_bytes;
  tensor.source->read(tensor.offset + std::uint64_t(first) * row_bytes, into.first(bytes));
  std::ranges::fill(into.subspan(bytes), std::byte{});
}

void read_halves(const Tensor& tensor, int first, int count, std::span<std::byte> into) {
  read_rows(tensor, first, count, into);
  constexpr std::byte exponent{0x7C};
  // Counted, so that the loop vectorises.
  int faults = 0;
  for (std::size_t i = 0; i < into.size() / 2; ++i)
    faults += int((into[2 * i + 1] & exponent) == exponent);
  if (faults == 0) return;
  fail_damaged(*tensor.source, fmt::format("tensor {} holds NaN or infinity", tensor.name));
}

}  // namespace

void read_int8_rows(const Matrix& matrix, int first, const Int8Rows& into) {
  read_rows(*matrix.weight.tensor, first, into.count, into.values);
  read_halves(*matrix.quantized.scales, first, into.count, into.scales);
  if (!into.exact.empty()) read_halves(*matrix.quantized.exact, first, into.count, into.exact);
}

void read_exact_inputs(const Matrix& matrix, std::span<int> into) {
  const Tensor& tensor = *matrix.quantized.exact_inputs;
  tensor.source->read(tensor.offset, std::as_writable_bytes(into));
  for (const int input : into) {
    if (input >= -1 && input < matrix.inputs()) continue;
    fail_damaged(*tensor.source, fmt::format("tensor {} names the input {}", tensor.name, input));
  }
}

}  // namespace gpt2::model
