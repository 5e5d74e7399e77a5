// GPT-2's operations as plainly as they can be written, in double. Kernels are tested against them.
#pragma once

#include <span>
#include <vector>

namespace gpt2::test::reference {

/// A vector, or a matrix laid out row after row. Activations have a row for each token.
using Values = std::vector<double>;

inline Values widen(std::span<const float> values) { return {values.begin(), values.end()}; }

/// Each row of `x` is as long as `gain`.
Values layer_norm(const Values& x, const Values& gain, const Values& bias, double epsilon = 1e-5);

/// `weights` is [inputs, outputs], as GPT-2 stores it, and `bias` has a value for each output.
Values linear(const Values& x, const Values& weights, const Values& bias);

/// Each row of `qkv` holds a token's queries, keys and values, `width` of each. A token attends to
/// itself and to those before it, with its scores multiplied by `scale`.
Values causal_attention(const Values& qkv, int width, int heads, double scale);

double gelu_tanh(double x);
double gelu_exact(double x);
double relu(double x);

Values add(Values x, const Values& y);
Values transpose(const Values& matrix, int columns);

}  // namespace gpt2::test::reference
