#include "reference/operations.hpp"

#include <Eigen/Core>
#include <algorithm>
#include <cmath>
#include <numbers>
#include <stdexcept>

namespace gpt2::test::reference {
namespace {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Row = Eigen::RowVectorXd;

Matrix as_matrix(const Values& values, Eigen::Index columns) {
  if (columns == 0 || std::ssize(values) % columns != 0) {
    throw std::invalid_argument("the values do not make whole rows");
  }
  return Matrix::Map(values.data(), std::ssize(values) / columns, columns);
}

Row as_row(const Values& values) { return Row::Map(values.data(), std::ssize(values)); }

Values as_values(const Matrix& matrix) { return {matrix.data(), matrix.data() + matrix.size()}; }

Row softmax(const Row& scores) {
  const Row weights = (scores.array() - scores.maxCoeff()).exp();
  return weights / weights.sum();
}

}  // namespace

Values layer_norm(const Values& x, const Values& gain, const Values& bias, double epsilon) {
  Matrix rows = as_matrix(x, std::ssize(gain));
  for (auto row : rows.rowwise()) {
    const Row centred = row.array() - row.mean();
    const double variance = centred.array().square().mean();
    row = centred.cwiseProduct(as_row(gain)) / std::sqrt(variance + epsilon) + as_row(bias);
  }
  return as_values(rows);
}

Values linear(const Values& x, const Values& weights, const Values& bias) {
  const Matrix matrix = as_matrix(weights, std::ssize(bias));
  const Matrix product = as_matrix(x, matrix.rows()).lazyProduct(matrix);
  return as_values(product.rowwise() + as_row(bias));
}

Values causal_attention(const Values& qkv, int width, int heads, double scale) {
  const Matrix rows = as_matrix(qkv, 3 * width);
  const int head_width = width / heads;
  Matrix attended(rows.rows(), width);
  for (int first = 0; first < width; first += head_width) {
    for (Eigen::Index token = 0; token < rows.rows(); ++token) {
      const Row query = rows.block(token, first, 1, head_width);
      const auto keys = rows.block(0, width + first, token + 1, head_width);
      const auto values = rows.block(0, 2 * width + first, token + 1, head_width);
      const Row weights = softmax(scale * query.lazyProduct(keys.transpose()));
      attended.block(token, first, 1, head_width) = weights.lazyProduct(values);
    }
  }
  return as_values(attended);
}

double gelu_tanh(double x) {
  return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}

double gelu_exact(double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }

double relu(double x) { return std::max(x, 0.0); }

Values add(Values x, const Values& y) {
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += y.at(i);
  return x;
}

Values transpose(const Values& matrix, int columns) {
  return as_values(as_matrix(matrix, columns).transpose());
}

}  // namespace gpt2::test::reference
