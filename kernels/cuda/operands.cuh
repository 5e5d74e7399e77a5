// The weights, inputs and results of a linear stage. Threads handle them four columns at a time.
#pragma once

#include <cstring>
#include <type_traits>

#include "kernels/cuda/basics.cuh"

namespace gpt2::kernels::cuda {

/// Threads for a kernel in which a block takes a row, and each thread four columns at a time.
constexpr int row_threads(int columns) {
  return std::min(block_threads, (columns + group_inputs - 1) / group_inputs * warp_lanes);
}

/// Four weights as they are stored. Fetching and widening are separate, so that other work can go
/// on while the load is under way. No kernel writes weights, so they take the read-only cache.
template <Format F>
struct Weights {
  using Stored = std::conditional_t<F == Format::f32, float, Half>;
  /// They wait as whole words. As halves, each would take a register of its own.
  using Words = std::conditional_t<F == Format::f32, uint4, uint2>;

  __device__ __forceinline__ void fetch(const Matrix& matrix, std::size_t output, int column) {
    const auto* values = static_cast<const Stored*>(matrix.values);
    words = __ldg(reinterpret_cast<const Words*>(values + output * matrix.columns + column));
  }

  __device__ __forceinline__ Four widened() const {
    Pack<Stored, 4> stored;
    memcpy(&stored, &words, sizeof stored);
    return to_float(stored);
  }

  Words words;
};

template <>
struct Weights<Format::int8> {
  __device__ __forceinline__ void fetch(const Matrix& matrix, std::size_t output, int column) {
    const std::size_t place = output * matrix.columns + column;
    const auto* values = static_cast<const std::int8_t*>(matrix.values);
    bytes = __ldg(reinterpret_cast<const unsigned*>(values + place));
    scale = matrix.scales[place / group_inputs];
  }

  // Putting a byte into the low bits of 2^23 is four times as fast as converting an integer.
  __device__ __forceinline__ Four widened() const {
    Four wide;
    for (int i = 0; i < 4; ++i) {
      const float biased = __uint_as_float(__byte_perm(bytes ^ 0x80808080, 0x4B000000, 0x7650 + i));
      wide.at[i] = (biased - (0x1p23F + 128)) * to_float(scale);
    }
    return wide;
  }

  std::uint32_t bytes;
  Half scale;
};

/// The Walsh-Hadamard transform of a group, divided by its size. It undoes the rotation of int8
/// weights, whether it is applied to them or to their inputs. Neighbouring lanes share the group,
/// and hold `Count` values each. Takes a whole warp.
template <int Count>
__device__ __forceinline__ Pack<float, Count> unrotated(Pack<float, Count> values) {
#pragma unroll
  for (int distance = 1; distance < Count; distance *= 2) {
#pragma unroll
    for (int i = 0; i < Count; ++i) {
      if ((i & distance) != 0) continue;
      const float other = values.at[i + distance];
      values.at[i + distance] = values.at[i] - other;
      values.at[i] += other;
    }
  }
#pragma unroll
  for (float& value : values.at) {
    for (int distance = 1; distance < group_inputs / Count; distance *= 2) {
      const float other = __shfl_xor_sync(all_lanes, value, distance);
      value = other + ((lane_index() & distance) != 0 ? -value : value);
    }
    value /= group_inputs;
  }
  return values;
}

struct Moments {
  float mean;
  float inverse_deviation;
};

/// One row of a stage's input, and its layer norm.
class Input {
 public:
  __device__ __forceinline__ Input(const Linear& stage, int row)
      : stage_(stage),
        values_(stage.from.data +
                (stage.picked != nullptr ? stage.picked[row].row : row) * stage.from.stride) {}

  /// `Lanes` neighbouring lanes share the row. Takes a whole warp.
  template <int Lanes = warp_lanes>
  __device__ __forceinline__ Moments moments() const {
    const int first = 4 * (lane_index() % Lanes);
    const int width = stage_.matrix.inputs;
    float sum = 0;
    for (int column = first; column < width; column += 4 * Lanes) {
      const Four values = load<4>(values_ + column);
      for (const float value : values.at) sum += value;
    }
    const float mean = warp_sum<Lanes>(sum) / float(width);

    float squares = 0;
    for (int column = first; column < width; column += 4 * Lanes) {
      const Four values = load<4>(values_ + column);
      for (int i = 0; i < 4; ++i) {
        const float centred = column + i < width ? values.at[i] - mean : 0;
        squares += centred * centred;
      }
    }
    return {mean, rsqrtf(warp_sum<Lanes>(squares) / float(width) + stage_.norm.epsilon)};
  }

  /// What to multiply with four weights as they are stored in format `F`. Takes a whole warp.
  template <Format F>
  __device__ __forceinline__ Four four(int column, const Moments& moments) const {
    Four values = normed(raw<4>(column), column, moments);
    if constexpr (F == Format::int8) {
      for (int k = 0; stage_.matrix.exact_from != nullptr && k < exact_inputs; ++k) {
        const int exact = stage_.matrix.exact_from[k];
        for (int i = 0; i < 4; ++i) values.at[i] = column + i == exact ? 0 : values.at[i];
      }
      values = unrotated(values);
    }
    return values;
  }

  /// What to multiply with one of the exact weights.
  __device__ __forceinline__ float exact(int index, const Moments& moments) const {
    const int column = stage_.matrix.exact_from[index];
    return column < 0 ? 0 : normed(raw<1>(column), column, moments).at[0];
  }

  template <int Count>
  __device__ __forceinline__ Pack<float, Count> raw(int column) const {
    return load<Count>(values_ + column);
  }

  template <int Count>
  __device__ __forceinline__ Pack<float, Count> normed(Pack<float, Count> values, int column,
                                                       const Moments& moments) const {
    if (stage_.norm.gain == nullptr) return values;
    const Pack<float, Count> gain = load<Count>(stage_.norm.gain + column);
    const Pack<float, Count> bias = load<Count>(stage_.norm.bias + column);
    for (int i = 0; i < Count; ++i) {
      const float standard = (values.at[i] - moments.mean) * moments.inverse_deviation;
      values.at[i] = standard * gain.at[i] + bias.at[i];
    }
    return values;
  }

 private:
  const Linear& stage_;
  const float* values_;
};

__device__ __forceinline__ float activated(float x, Then then) {
  switch (then) {
    case Then::gelu_tanh:  // x (1 + tanh(u)) / 2 equals x / (1 + exp(-2u)).
      return x / (1 + expf(-2 * 0.7978845608F * x * (1 + 0.044715F * x * x)));
    case Then::gelu_erf:
      return x * 0.5F * erfcf(x * -0.7071067812F);
    case Then::relu:  // It passes NaN on.
      return x < 0 ? 0 : x;
    default:
      return x;
  }
}

/// Calls `visit` with the format as a compile-time constant.
template <class Visit>
cudaError_t with_format(Format format, Visit visit) {
  if (format == Format::int8) return visit(std::integral_constant<Format, Format::int8>{});
  if (format == Format::f16) return visit(std::integral_constant<Format, Format::f16>{});
  return visit(std::integral_constant<Format, Format::f32>{});
}

}  // namespace gpt2::kernels::cuda
