#include "model/weights.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/failure.hpp"
#include "base/units.hpp"
#include "checkpoint/converted_format.hpp"

namespace gpt2::model {
namespace {

using checkpoint::Tensor;

std::string describe(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return '[' + text + ']';
}

Matrix in_stored_order(const Matrix& matrix) {
  const Weight& weight = matrix.weight;
  if (!weight.tensor->is_column_major()) return matrix;
  return {{weight.tensor, weight.columns, weight.rows, true}, !matrix.row_per_output};
}

class Finder {
 public:
  Finder(const checkpoint::Checkpoint& checkpoint, const Config& config)
      : checkpoint_(checkpoint), config_(config) {}

  Weight weight(const std::string& name, const std::vector<std::int64_t>& shape) const {
    const Tensor* tensor = shaped(name, shape);
    if (!is_float(tensor->type)) {
      fail(ErrorCode::bad_model,
           "{} holds {} in a type other than F32, F16 or BF16; use the model's float checkpoint",
           tensor->source->name(), tensor->name);
    }
    return {tensor, shape.size() == 2 ? int(shape.front()) : 1, int(shape.back())};
  }

  Norm norm(const std::string& name) const {
    const int width = config_.shape.width;
    return {weight(name + ".weight", {width}), weight(name + ".bias", {width}), config_.epsilon};
  }

  Affine affine(const std::string& name, int inputs, int outputs) const {
    if (checkpoint_.quantized) {
      return {quantized(name + ".weight", inputs, outputs, false),
              weight(name + ".bias", {outputs})};
    }
    return {in_stored_order({weight(name + ".weight", {inputs, outputs})}),
            weight(name + ".bias", {outputs})};
  }

  Matrix embedding(const std::string& name, bool is_head) const {
    if (checkpoint_.quantized) {
      return quantized(name, config_.shape.width, config_.shape.vocabulary, is_head);
    }
    return in_stored_order({weight(name, {config_.shape.vocabulary, config_.shape.width}), true});
  }

  [[noreturn]] void mismatch(const std::string& fault) const {
    fail(ErrorCode::bad_model, "{} does not match {}: {}; take both files from the same model",
         checkpoint_.name, config_.name, fault);
  }

 private:
  const Tensor* shaped(const std::string& name, const std::vector<std::int64_t>& shape) const {
    const Tensor* tensor = checkpoint_.find(name);
    if (tensor == nullptr) mismatch(fmt::format("it has no tensor {}", name));
    if (tensor->shape != shape) {
      mismatch(fmt::format("{} has the shape {}, not {}", tensor->name, describe(tensor->shape),
                           describe(shape)));
    }
    return tensor;
  }

  Matrix quantized(const std::string& name, int inputs, int outputs, bool is_head) const {
    using checkpoint::Type;
    namespace format = checkpoint::converted;
    const auto part = [&](std::string_view suffix, Type type,
                          const std::vector<std::int64_t>& shape) {
      const Tensor* tensor = shaped(std::string(name).append(suffix), shape);
      if (tensor->type != type) mismatch(fmt::format("{} has the wrong type", tensor->name));
      return tensor;
    };
    const int groups = divide_up(inputs, format::group_inputs);
    Matrix matrix{{part("", Type::i8, {outputs, groups, format::group_inputs}), outputs, inputs},
                  true};
    matrix.quantized.scales = part(format::scales_suffix, Type::f16, {outputs, groups});
    if (is_head) {
      matrix.quantized.exact =
          part(format::exact_suffix, Type::f16, {outputs, format::exact_inputs});
      matrix.quantized.exact_inputs =
          part(format::exact_inputs_suffix, Type::i32, {format::exact_inputs});
    }
    return matrix;
  }

  const checkpoint::Checkpoint& checkpoint_;
  const Config& config_;
};

}  // namespace

void Weight::read(int row, int column, std::span<float> into, Precision precision) const {
  const std::uint64_t first = std::uint64_t(row) * columns + column;
  transposed ? tensor->read_as_stored(first, into) : tensor->read(first, into);

  // Below f32, weights or their scales are f16. Half its range leaves room for int8's rotation.
  const float limit = precision == Precision::f32 ? std::numeric_limits<float>::max() : 32768;
  // As integers, NaN is above every limit, and the loop vectorises.
  const auto beyond = [top = std::bit_cast<std::int32_t>(limit)](float value) {
    return (std::bit_cast<std::int32_t>(value) & 0x7FFFFFFF) > top;
  };
  int faults = 0;
  for (const float value : into) faults += int(beyond(value));
  if (faults == 0) return;

  const float value = *std::ranges::find_if(into, beyond);
  fail(ErrorCode::bad_model, "tensor {} in {} holds {}; {}", tensor->name, tensor->source->name(),
       std::isnan(value) ? "NaN" : fmt::to_string(value),
       std::isfinite(value) ? "only precision f32 can hold that"
                            : "its training diverged, so use an earlier checkpoint");
}

ModelShape shape_of(const checkpoint::Checkpoint& checkpoint) {
  const auto side = [&](std::string_view name, std::size_t index) {
    const Tensor* tensor = checkpoint.find(name);
    const bool is_matrix = tensor != nullptr && tensor->shape.size() == 2;
    const std::int64_t size = is_matrix ? tensor->shape[index] : 0;
    return size > 0 && size <= max_count ? static_cast<int>(size) : 0;
  };
  ModelShape shape{.width = side("wpe.weight", 1),
                   .inner_width = side("h.0.mlp.c_fc.weight", 1),
                   .vocabulary = std::max(side("wte.weight", 0), side("lm_head.weight", 0)),
                   .positions = side("wpe.weight", 0)};
  if (shape.inner_width == 0) shape.inner_width = 4 * shape.width;
  while (checkpoint.find(fmt::format("h.{}.ln_1.weight", shape.layers)) != nullptr) ++shape.layers;
  return shape;
}

bool has_own_head(const checkpoint::Checkpoint& checkpoint, const Config& config) {
  if (!checkpoint.find("wte.weight") || !checkpoint.find("lm_head.weight")) return false;
  const Finder finder(checkpoint, config);
  const int rows = config.shape.vocabulary;
  const int width = config.shape.width;
  const Tensor& tokens = *finder.weight("wte.weight", {rows, width}).tensor;
  const Tensor& head = *finder.weight("lm_head.weight", {rows, width}).tensor;
  if (tokens.source == head.source && tokens.offset == head.offset &&
      tokens.strides == head.strides) {
    return false;
  }

  // As bits, so that a NaN equals itself.
  const auto start_of_row = [&](const Tensor& tensor, std::uint64_t row) {
    std::array<float, 64> values{};
    tensor.read(row * width, std::span(values).first(std::min<std::size_t>(values.size(), width)));
    return std::bit_cast<std::array<std::uint32_t, 64>>(values);
  };
  constexpr int samples = 16;
  for (int sample = 0; sample < samples; ++sample) {
    const int row = sample * (rows - 1) / (samples - 1);
    if (start_of_row(tokens, row) != start_of_row(head, row)) return true;
  }
  return false;
}

Weights find_weights(const checkpoint::Checkpoint& checkpoint, const Config& config) {
  const Finder finder(checkpoint, config);
  const ModelShape& shape = config.shape;
  Weights weights;

  // Of two tied tensors, a file may keep either.
  const bool head_alone = config.tied_head && checkpoint.find("wte.weight") == nullptr &&
                          checkpoint.find("lm_head.weight") != nullptr;
  weights.tokens = finder.embedding(head_alone ? "lm_head.weight" : "wte.weight", config.tied_head);
  weights.head = config.tied_head ? weights.tokens : finder.embedding("lm_head.weight", true);
  weights.positions = finder.weight("wpe.weight", {shape.positions, shape.width});
  weights.ln_f = finder.norm("ln_f");

  weights.layers.reserve(shape.layers);
  for (int index = 0; index < shape.layers; ++index) {
    const std::string layer = fmt::format("h.{}.", index);
    weights.layers.push_back({
        .ln_1 = finder.norm(layer + "ln_1"),
        .c_attn = finder.affine(layer + "attn.c_attn", shape.width, 3 * shape.width),
        .attn_proj = finder.affine(layer + "attn.c_proj", shape.width, shape.width),
        .ln_2 = finder.norm(layer + "ln_2"),
        .c_fc = finder.affine(layer + "mlp.c_fc", shape.width, shape.inner_width),
        .mlp_proj = finder.affine(layer + "mlp.c_proj", shape.inner_width, shape.width),
    });
  }
  if (checkpoint.find(fmt::format("h.{}.ln_1.weight", shape.layers)) != nullptr) {
    finder.mismatch(fmt::format("it has more layers than n_layer, {}", shape.layers));
  }
  return weights;
}

}  // namespace gpt2::model
