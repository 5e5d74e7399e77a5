#include "formats/weights/match.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "base/failure.hpp"
#include "base/units.hpp"
#include "formats/files/cursor.hpp"
#include "formats/weights/converted_format.hpp"

namespace gpt2::formats {
namespace {

std::string describe(std::span<const std::int64_t> shape) {
  std::string text;
  for (const std::int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return '[' + text + ']';
}

class StoredFloats final : public model::FloatSource {
 public:
  /// With `as_stored`, a matrix that lies column after column is read in that order.
  StoredFloats(const Tensor& tensor, bool as_stored) : tensor_(tensor), as_stored_(as_stored) {}

  void read(std::uint64_t first, std::span<float> into, Precision precision) const override {
    as_stored_ ? tensor_.read_as_stored(first, into) : tensor_.read(first, into);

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
    fail(ErrorCode::bad_model, "tensor {} in {} holds {}; {}", tensor_.name, tensor_.source->name(),
         std::isnan(value) ? "NaN" : fmt::to_string(value),
         std::isfinite(value) ? "only precision f32 can hold that"
                              : "its training diverged, so use an earlier checkpoint");
  }

 private:
  const Tensor& tensor_;
  bool as_stored_;
};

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

struct StoredInt8 final : model::Int8Source {
  void read(int first, const model::Int8Rows& into) const override {
    read_rows(*values, first, into.count, into.values);
    read_halves(*scales, first, into.count, into.scales);
    if (!into.exact.empty()) read_halves(*exact, first, into.count, into.exact);
  }

  void read_exact_inputs(std::span<int> into) const override {
    const Tensor& tensor = *exact_inputs;
    tensor.source->read(tensor.offset, std::as_writable_bytes(into));
    for (const int input : into) {
      if (input >= -1 && input < inputs) continue;
      fail_damaged(*tensor.source, fmt::format("tensor {} names the input {}", tensor.name, input));
    }
  }

  int inputs = 0;
  const Tensor* values = nullptr;
  const Tensor* scales = nullptr;
  const Tensor* exact = nullptr;  ///< The head's alone, as is the next.
  const Tensor* exact_inputs = nullptr;
};

class Finder {
 public:
  Finder(const StateDict& state_dict, const model::Config& config)
      : state_dict_(state_dict), config_(config) {}

  const Tensor& floats(const std::string& name, const std::vector<std::int64_t>& shape) const {
    const Tensor* tensor = shaped(name, shape);
    if (!is_float(tensor->type)) {
      fail(ErrorCode::bad_model,
           "{} holds {} in a type other than F32, F16 or BF16; use the model's float checkpoint",
           tensor->source->name(), tensor->name);
    }
    return *tensor;
  }

  model::Weight weight(const std::string& name, const std::vector<std::int64_t>& shape) const {
    return {std::make_shared<StoredFloats>(floats(name, shape), false),
            shape.size() == 2 ? int(shape.front()) : 1, int(shape.back())};
  }

  model::Matrix matrix(const std::string& name, int rows, int columns, bool row_per_output) const {
    const Tensor& tensor = floats(name, {rows, columns});
    if (!tensor.is_column_major()) return {weight(name, {rows, columns}), row_per_output};
    return {{std::make_shared<StoredFloats>(tensor, true), columns, rows}, !row_per_output};
  }

  model::Norm norm(const std::string& name) const {
    const int width = config_.shape.width;
    return {weight(name + ".weight", {width}), weight(name + ".bias", {width}), config_.epsilon};
  }

  model::Affine affine(const std::string& name, int inputs, int outputs) const {
    if (state_dict_.quantized) {
      return {quantized(name + ".weight", inputs, outputs, false),
              weight(name + ".bias", {outputs})};
    }
    return {matrix(name + ".weight", inputs, outputs, false), weight(name + ".bias", {outputs})};
  }

  model::Matrix embedding(const std::string& name, bool is_head) const {
    if (state_dict_.quantized) {
      return quantized(name, config_.shape.width, config_.shape.vocabulary, is_head);
    }
    return matrix(name, config_.shape.vocabulary, config_.shape.width, true);
  }

  [[noreturn]] void mismatch(const std::string& fault) const {
    fail(ErrorCode::bad_model, "{} does not match {}: {}; take both files from the same model",
         state_dict_.name, config_.name, fault);
  }

 private:
  const Tensor* shaped(const std::string& name, const std::vector<std::int64_t>& shape) const {
    const Tensor* tensor = state_dict_.find(name);
    if (tensor == nullptr) mismatch(fmt::format("it has no tensor {}", name));
    if (tensor->shape != shape) {
      mismatch(fmt::format("{} has the shape {}, not {}", tensor->name, describe(tensor->shape),
                           describe(shape)));
    }
    return tensor;
  }

  model::Matrix quantized(const std::string& name, int inputs, int outputs, bool is_head) const {
    namespace format = converted;
    const auto part = [&](std::string_view suffix, Type type,
                          const std::vector<std::int64_t>& shape) {
      const Tensor* tensor = shaped(std::string(name).append(suffix), shape);
      if (tensor->type != type) mismatch(fmt::format("{} has the wrong type", tensor->name));
      return tensor;
    };
    const int groups = divide_up(inputs, format::group_inputs);
    const auto source = std::make_shared<StoredInt8>();
    source->inputs = inputs;
    source->values = part("", Type::i8, {outputs, groups, format::group_inputs});
    source->scales = part(format::scales_suffix, Type::f16, {outputs, groups});
    if (is_head) {
      source->exact = part(format::exact_suffix, Type::f16, {outputs, format::exact_inputs});
      source->exact_inputs = part(format::exact_inputs_suffix, Type::i32, {format::exact_inputs});
    }
    return {{nullptr, outputs, inputs}, true, source};
  }

  const StateDict& state_dict_;
  const model::Config& config_;
};

}  // namespace

ModelShape shape_of(const StateDict& state_dict) {
  const auto side = [&](std::string_view name, std::size_t index) {
    const Tensor* tensor = state_dict.find(name);
    const bool is_matrix = tensor != nullptr && tensor->shape.size() == 2;
    const std::int64_t size = is_matrix ? tensor->shape[index] : 0;
    return size > 0 && size <= model::max_count ? static_cast<int>(size) : 0;
  };
  ModelShape shape{.width = side("wpe.weight", 1),
                   .inner_width = side("h.0.mlp.c_fc.weight", 1),
                   .vocabulary = std::max(side("wte.weight", 0), side("lm_head.weight", 0)),
                   .positions = side("wpe.weight", 0)};
  if (shape.inner_width == 0) shape.inner_width = 4 * shape.width;
  while (state_dict.find(fmt::format("h.{}.ln_1.weight", shape.layers)) != nullptr) ++shape.layers;
  return shape;
}

bool has_own_head(const StateDict& state_dict, const model::Config& config) {
  if (!state_dict.find("wte.weight") || !state_dict.find("lm_head.weight")) return false;
  const Finder finder(state_dict, config);
  const int rows = config.shape.vocabulary;
  const int width = config.shape.width;
  const Tensor& tokens = finder.floats("wte.weight", {rows, width});
  const Tensor& head = finder.floats("lm_head.weight", {rows, width});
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

model::Weights find_weights(const StateDict& state_dict, const model::Config& config) {
  const Finder finder(state_dict, config);
  const ModelShape& shape = config.shape;
  model::Weights weights;

  // Of two tied tensors, a file may keep either.
  const bool head_alone = config.tied_head && state_dict.find("wte.weight") == nullptr &&
                          state_dict.find("lm_head.weight") != nullptr;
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
  if (state_dict.find(fmt::format("h.{}.ln_1.weight", shape.layers)) != nullptr) {
    finder.mismatch(fmt::format("it has more layers than n_layer, {}", shape.layers));
  }
  return weights;
}

}  // namespace gpt2::formats
