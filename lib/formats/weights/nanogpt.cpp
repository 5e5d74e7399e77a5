// The checkpoints of nanoGPT and build-nanogpt: torch files that carry their own config, and whose
// layers are torch's Linear.
#include <algorithm>

#include "base/failure.hpp"
#include "formats/weights/readers.hpp"

namespace gpt2::formats {
namespace {

constexpr std::size_t max_arguments = 256;

json::Value argument_value(const pickle::Object& object) {
  if (object.kind == pickle::Kind::none) return nullptr;
  if (object.kind == pickle::Kind::integer) return object.integer;
  if (object.kind == pickle::Kind::real) return object.real();
  return std::string_view("...");
}

}  // namespace

void read_nanogpt_arguments(const pickle::Object& root, StateDict& state_dict) {
  const pickle::Object& config = root.find("config");
  const pickle::Object* arguments = &root.find("model_args").fields();
  if (arguments->kind != pickle::Kind::dictionary) {
    // build-nanogpt pickles its GPTConfig. nanoGPT's class of that name has `bias` too, and
    // belongs to a model with the exact GELU.
    arguments = &config.fields();
    if (config.kind != pickle::Kind::call || !arguments->find("block_size").is_count()) return;
    state_dict.tanh_gelu = !arguments->find("bias").is_count();
  }
  if (arguments->items.size() > 2 * max_arguments) {
    fail(ErrorCode::bad_model, "{} has more settings than the limit of {}", state_dict.name,
         max_arguments);
  }
  state_dict.origin = Origin::nanogpt;
  state_dict.dataset = config.find("dataset").text;
  state_dict.arguments.clear();
  for (std::size_t i = 0; i < arguments->items.size(); i += 2) {
    state_dict.arguments.push_back({arguments->at(i).text, argument_value(arguments->at(i + 1))});
  }
  // Some forks record LoRA's scale only among the training script's settings.
  const pickle::Object& alpha = config.find("lora_alpha");
  if (!arguments->find("lora_alpha").is_number() && alpha.is_number()) {
    state_dict.arguments.push_back({"lora_alpha", argument_value(alpha)});
  }
}

void adapt_nanogpt(StateDict& state_dict) {
  const auto bias = std::ranges::find(state_dict.arguments, "bias", &ModelArgument::key);
  const bool lacks_biases =
      bias != state_dict.arguments.end() && bias->value == json::Value(std::int64_t{0});
  const std::size_t stored = state_dict.tensors.size();
  for (std::size_t i = 0; i < stored; ++i) {
    Tensor& tensor = state_dict.tensors[i];
    const bool takes_bias = tensor.key.starts_with("h.") || tensor.key.starts_with("ln_f.");
    if (!takes_bias || !tensor.key.ends_with(".weight") || tensor.shape.empty()) continue;

    // Linear has [outputs, inputs], where GPT-2's Conv1D has [inputs, outputs].
    std::ranges::reverse(tensor.shape);
    std::ranges::reverse(tensor.strides);
    if (!lacks_biases) continue;
    const std::string key = tensor.key.substr(0, tensor.key.rfind('.')) + ".bias";
    if (const Tensor* saved = state_dict.find(key)) {
      fail(ErrorCode::bad_model, "{} holds {}, but its model_args set bias to False; correct them",
           state_dict.name, saved->name);
    }
    Tensor zeros{.name = key, .type = Type::f32, .shape = {}, .source = tensor.source};
    zeros.shape = {tensor.shape.back()};
    zeros.all_zeros = true;
    zeros.key = key;
    state_dict.add(std::move(zeros));
  }
  state_dict.index();
}

}  // namespace gpt2::formats
