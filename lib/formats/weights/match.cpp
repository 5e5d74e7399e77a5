#include "formats/weights/match.hpp"

#include <algorithm>
#include <optional>

#include "base/failure.hpp"
#include "base/units.hpp"
#include "formats/adapter/peft.hpp"
#include "formats/weights/converted_format.hpp"
#include "formats/weights/names.hpp"
#include "formats/weights/values.hpp"

namespace gpt2::formats {
namespace {

using Sizes = std::vector<std::int64_t>;

std::string describe(const Sizes& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += fmt::format("{}{}", text.empty() ? "" : ", ", size);
  return '[' + text + ']';
}

const Tensor* first_of(const Tensor* preferred, const Tensor* other) {
  return preferred != nullptr ? preferred : other;
}

class Matcher {
 public:
  Matcher(StateDict& base, Adapter* adapter, model::Config& config,
          std::vector<std::string>& notices)
      : base_(base), adapter_(adapter), config_(config), notices_(notices) {}

  model::Weights match() {
    const ModelShape& shape = config_.shape;
    model::Weights weights;
    base_.quantized ? match_int8_embeddings(weights) : match_embeddings(weights);
    const Tensor& positions = floats("wpe.weight", {shape.positions, shape.width});
    weights.positions = matrix_values(positions, lora("wpe", shape.positions, shape.width), false);
    weights.ln_f = norm("ln_f");

    weights.layers.reserve(shape.layers);
    for (int index = 0; index < shape.layers; ++index) {
      const std::string prefix = fmt::format("h.{}.", index);
      model::Layer& layer = weights.layers.emplace_back();
      layer.ln_1 = norm(prefix + "ln_1");
      layer.c_attn = affine(prefix + "attn.c_attn", shape.width, 3 * shape.width);
      layer.attn_proj = affine(prefix + "attn.c_proj", shape.width, shape.width);
      layer.ln_2 = norm(prefix + "ln_2");
      layer.c_fc = affine(prefix + "mlp.c_fc", shape.width, shape.inner_width);
      layer.mlp_proj = affine(prefix + "mlp.c_proj", shape.inner_width, shape.width);
    }
    if (base_.find(fmt::format("h.{}.ln_1.weight", shape.layers)) != nullptr) {
      mismatch(fmt::format("it has more layers than n_layer, {}", shape.layers));
    }
    return weights;
  }

 private:
  const Tensor* in_adapter(const std::string& key) {
    return adapter_ != nullptr ? adapter_->state_dict.use(key) : nullptr;
  }

  /// The copy that peft trained, if the module is in `modules_to_save`.
  const Tensor* trained(const std::string& key) {
    const std::string copy = std::string(trained_copy) + key;
    const Tensor* found = first_of(in_adapter(copy), base_.use(copy));
    if (adapter_ == nullptr || !adapter_->config.saves(key)) return found;
    return first_of(in_adapter(key), found);
  }

  /// An adapter's tensor replaces the base's, which then counts as used too.
  const Tensor* newest(const std::string& key) {
    const Tensor* found = first_of(trained(key), in_adapter(key));
    if (found == nullptr && adapter_ != nullptr && adapter_->config.saves(key)) lacks(key);
    return first_of(found, base_.use(key));
  }

  const Tensor& floats(const std::string& key, const Sizes& shape) {
    return floats(newest(key), key, shape);
  }

  const Tensor& floats(const Tensor* tensor, const std::string& key, const Sizes& shape) const {
    require_shape(tensor, key, shape);
    if (!is_float(tensor->type)) {
      fail(ErrorCode::bad_model,
           "{} holds {} in a type other than F32, F16 or BF16; use the model's float checkpoint",
           tensor->source->name(), tensor->name);
    }
    return *tensor;
  }

  void require_shape(const Tensor* tensor, const std::string& key, const Sizes& shape) const {
    if (tensor == nullptr) mismatch(fmt::format("it has no tensor {}", key));
    if (tensor->shape == shape) return;
    const std::string fault = fmt::format("{} has the shape {}, not {}", tensor->name,
                                          describe(tensor->shape), describe(shape));
    if (!is_adapters(*tensor)) mismatch(fault);
    fail(ErrorCode::bad_model,
         "{} does not fit {} and {}: {}; set `base` to the model that it was trained on",
         adapter_->state_dict.name, adapter_->config.name, base_.name, fault);
  }

  bool is_adapters(const Tensor& tensor) const {
    return adapter_ != nullptr && adapter_->state_dict.find(tensor.key) == &tensor;
  }

  /// peft gives this name to the weight of a module that has LoRA's factors.
  static void refuse_wrapped(const Tensor* tensor) {
    if (tensor == nullptr || tensor->name.find(".base_layer.") == std::string::npos) return;
    fail(ErrorCode::bad_model,
         "{} holds {}, but not the adapter that was trained on it; copy the adapter's files beside "
         "it",
         tensor->source->name(), tensor->name);
  }

  /// A module's two factors, as the change to a matrix with a row for each input.
  std::optional<LowRank> lora(const std::string& module, int inputs, int outputs) {
    const std::string a_key = module + ".lora_A";
    const std::string b_key = module + ".lora_B";
    const Tensor* a = first_of(in_adapter(a_key), base_.use(a_key));
    const Tensor* b = first_of(in_adapter(b_key), base_.use(b_key));
    const std::optional<bool> targeted = adapter_ ? adapter_->config.targets(module) : false;
    if (a == nullptr && b == nullptr && targeted != true) {
      refuse_wrapped(base_.find(module + ".weight"));
      return std::nullopt;
    }
    const LoraConfig& config = adapter_->config;
    if (a == nullptr || b == nullptr) lacks(a == nullptr ? a_key : b_key);
    if (targeted == false) {
      fail(ErrorCode::bad_model,
           "{} holds {}, but the target_modules in {} leave that module out; take both files from "
           "the same adapter",
           a->source->name(), a->name, config.name);
    }
    const int rank = config.rank_of(module, *a);
    return LowRank{.left = {&floats(a, a_key, {rank, inputs}), true},
                   .right = {&floats(b, b_key, {outputs, rank}), false},
                   .rank = rank,
                   .scale = config.scale_of(module, rank)};
  }

  /// With `as_stored`, the weight is the tensor's transpose.
  model::Weight matrix_values(const Tensor& tensor, std::optional<LowRank> change, bool as_stored) {
    const StateDict& file = is_adapters(tensor) ? adapter_->state_dict : base_;
    const bool may_have_gaps = file.checksums.empty() && !file.converted;
    model::Weight weight{float_source(tensor, as_stored, may_have_gaps),
                         int(tensor.shape[as_stored ? 1 : 0]), int(tensor.shape[as_stored ? 0 : 1]),
                         tensor.offset};
    if (change) {
      weight.source = adapter_->merger.merged(weight, as_stored ? change->transposed() : *change);
    }
    return weight;
  }

  /// Reads a tensor in the order that the file has it.
  model::Matrix matrix(const Tensor& tensor, const std::optional<LowRank>& change,
                       bool row_per_output) {
    const bool as_stored = tensor.is_column_major();
    return {matrix_values(tensor, change, as_stored), row_per_output != as_stored};
  }

  model::Weight vector(const std::string& key, int size) {
    const Tensor& tensor = floats(key, {size});
    return {float_source(tensor, /*as_stored=*/false, /*may_have_gaps=*/false), 1, size,
            tensor.offset};
  }

  model::Norm norm(const std::string& module) {
    const int width = config_.shape.width;
    model::Norm norm;
    norm.gain = vector(module + ".weight", width);
    norm.bias = vector(module + ".bias", width);
    norm.epsilon = config_.epsilon;
    return norm;
  }

  model::Affine affine(const std::string& module, int inputs, int outputs) {
    const std::string key = module + ".weight";
    model::Affine affine;
    std::optional<LowRank> change;
    if (base_.quantized) {
      affine.matrix = int8_matrix(key, inputs, outputs, false);
    } else {
      const Tensor& tensor = floats(key, {inputs, outputs});
      change = lora(module, inputs, outputs);
      affine.matrix = matrix(tensor, change, false);
    }
    affine.bias = vector(module + ".bias", outputs);
    if (change && adapter_->config.has_bias) {
      const std::string bias_key = module + ".lora_B.bias";
      const Tensor* bias = first_of(in_adapter(bias_key), base_.use(bias_key));
      if (bias == nullptr) lacks(bias_key);
      affine.bias.source = adapter_->merger.merged(
          affine.bias, {{}, {&floats(bias, bias_key, {outputs}), true}, 1, change->scale});
    }
    return affine;
  }

  struct Embeddings {
    const Tensor* tokens;
    const Tensor* head;

    /// Of two tied tensors, a file may keep either.
    void tie() {
      tokens = first_of(tokens, head);
      head = first_of(head, tokens);
    }
  };

  bool are_same(const Embeddings& pair) const {
    const Sizes shape = {config_.shape.vocabulary, config_.shape.width};
    return same_values(floats(pair.tokens, "wte.weight", shape),
                       floats(pair.head, "lm_head.weight", shape));
  }

  /// The embedding and the head as the base has them.
  Embeddings base_embeddings() {
    const auto find = [&](const std::string& key) {
      return first_of(base_.use(key), base_.use(std::string(original_copy) + key));
    };
    Embeddings pair{find("wte.weight"), find("lm_head.weight")};
    if (!config_.tied_head) return pair;
    pair.tie();
    if (are_same(pair)) return {pair.tokens, pair.tokens};
    config_.tied_head = false;
    notices_.push_back(fmt::format(
        "using the lm_head.weight in {}, which differs from wte.weight, though {} ties them",
        base_.name, config_.name));
    return pair;
  }

  /// An adapter may replace either. What it loads into a tied tensor changes both, but a trained
  /// copy changes only its own module.
  Embeddings adapted(const Embeddings& base) {
    const auto find = [&](const std::string& key) {
      return in_adapter(adapter_->config.saves(key) ? std::string(original_copy) + key : key);
    };
    Embeddings loaded{find("wte.weight"), find("lm_head.weight")};
    const Embeddings copies{trained("wte.weight"), trained("lm_head.weight")};
    if (config_.tied_head) loaded.tie();
    if (!copies.tokens && adapter_->config.saves("wte.weight")) lacks("wte.weight");
    if (!copies.head && adapter_->config.saves("lm_head.weight")) lacks("lm_head.weight");
    const Embeddings pair{first_of(copies.tokens, first_of(loaded.tokens, base.tokens)),
                          first_of(copies.head, first_of(loaded.head, base.head))};

    const Tensor* replaced = pair.tokens != base.tokens ? pair.tokens : nullptr;
    if (replaced && !replaced->shape.empty() && replaced->shape[0] != config_.shape.vocabulary) {
      config_.shape.vocabulary =
          int(std::clamp<std::int64_t>(replaced->shape[0], 1, model::max_count));
      notices_.push_back(fmt::format("using the embedding of {} tokens in {}",
                                     config_.shape.vocabulary, replaced->source->name()));
    }
    config_.tied_head = config_.tied_head && are_same(pair);
    return pair;
  }

  void match_embeddings(model::Weights& weights) {
    Embeddings pair = base_embeddings();
    if (adapter_ != nullptr) pair = adapted(pair);
    const int tokens = config_.shape.vocabulary;
    const int width = config_.shape.width;
    floats(pair.tokens, "wte.weight", {tokens, width});
    floats(pair.head, "lm_head.weight", {tokens, width});

    const std::optional<LowRank> tokens_change = lora("wte", tokens, width);
    std::optional<LowRank> head_change = lora("lm_head", width, tokens);
    if (head_change) head_change = head_change->transposed();
    // peft adds a change to one module's output, so the other keeps the base's weights.
    if (tokens_change || head_change) config_.tied_head = false;
    weights.tokens = matrix(*pair.tokens, tokens_change, true);
    weights.head = config_.tied_head ? weights.tokens : matrix(*pair.head, head_change, true);

    // Some training code gives the head a bias and leaves it at zero. Any other is refused.
    const Tensor* bias = base_.find("lm_head.bias");
    if (bias && is_float(bias->type) && bias->shape == Sizes{tokens} && is_all_zeros(*bias)) {
      base_.use("lm_head.bias");
    }
  }

  void match_int8_embeddings(model::Weights& weights) {
    const int tokens = config_.shape.vocabulary;
    const int width = config_.shape.width;
    const bool tied = config_.tied_head;
    weights.tokens = int8_matrix("wte.weight", width, tokens, tied);
    weights.head = tied ? weights.tokens : int8_matrix("lm_head.weight", width, tokens, true);
  }

  model::Matrix int8_matrix(const std::string& key, int inputs, int outputs, bool is_head) {
    namespace format = converted;
    const auto part = [&](std::string_view suffix, Type type, const Sizes& shape) {
      const std::string part_key = std::string(key).append(suffix);
      const Tensor* tensor = base_.use(part_key);
      require_shape(tensor, part_key, shape);
      if (tensor->type != type) mismatch(fmt::format("{} has the wrong type", tensor->name));
      return tensor;
    };
    const int groups = divide_up(inputs, format::group_inputs);
    Int8Tensors parts{.inputs = inputs, .outputs = outputs};
    if (base_.int8_in_blocks) {
      parts.values = part("", Type::u8, {outputs * format::int8_row_bytes(groups, is_head)});
    } else {
      parts.values = part("", Type::i8, {outputs, groups, format::group_inputs});
      parts.scales = part(format::scales_suffix, Type::f16, {outputs, groups});
      if (is_head)
        parts.exact = part(format::exact_suffix, Type::f16, {outputs, format::exact_inputs});
    }
    if (is_head) {
      parts.exact_inputs = part(format::exact_inputs_suffix, Type::i32, {format::exact_inputs});
    }
    return {{nullptr, outputs, inputs, parts.values->offset}, true, int8_source(parts)};
  }

  [[noreturn]] void mismatch(const std::string& fault) const {
    fail(ErrorCode::bad_model, "{} does not match {}: {}; take both files from the same model",
         base_.name, config_.name, fault);
  }

  [[noreturn]] void lacks(const std::string& key) const {
    const StateDict& holder = adapter_->state_dict.tensors.empty() ? base_ : adapter_->state_dict;
    fail(ErrorCode::bad_model,
         "{} has no tensor {}, which {} calls for; take both files from the same adapter, and "
         "check its base",
         holder.name, key, adapter_->config.name);
  }

  StateDict& base_;
  Adapter* adapter_;
  model::Config& config_;
  std::vector<std::string>& notices_;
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

model::Weights match_weights(StateDict& state_dict, Adapter* adapter, model::Config& config,
                             std::vector<std::string>& notices) {
  model::Weights weights = Matcher(state_dict, adapter, config, notices).match();
  refuse_unused(state_dict, notices);
  if (adapter != nullptr) refuse_unused(adapter->state_dict, notices);
  return weights;
}

}  // namespace gpt2::formats
