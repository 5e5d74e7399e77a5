#include "formats/weights/nanogpt.hpp"

#include <algorithm>

namespace gpt2::formats {

bool is_nanogpt(const pickle::Object& root) {
  return root.find("model_args").kind == pickle::Kind::dictionary;
}

void adapt_nanogpt(const pickle::Object& root, StateDict& checkpoint) {
  const pickle::Object& arguments = root.find("model_args");
  checkpoint.origin = Origin::nanogpt;
  checkpoint.dataset = root.find("config").find("dataset").text;
  checkpoint.settings.clear();
  for (const char* key : {"n_layer", "n_head", "n_embd", "block_size", "vocab_size"}) {
    const pickle::Object& value = arguments.find(key);
    if (value.kind == pickle::Kind::integer) checkpoint.settings.emplace_back(key, value.integer);
  }

  const pickle::Object& bias = arguments.find("bias");
  const bool lacks_biases = bias.is_count() && bias.integer == 0;
  const std::size_t stored = checkpoint.tensors.size();
  for (std::size_t i = 0; i < stored; ++i) {
    constexpr std::string_view weight = "weight";
    Tensor& tensor = checkpoint.tensors[i];
    const std::string_view name = tensor.short_name();
    const bool takes_bias = name.starts_with("h.") || name.starts_with("ln_f.");
    if (!takes_bias || !name.ends_with(weight) || tensor.shape.empty()) continue;

    // Linear has [outputs, inputs], where GPT-2's Conv1D has [inputs, outputs].
    std::ranges::reverse(tensor.shape);
    std::ranges::reverse(tensor.strides);
    if (!lacks_biases) continue;
    Tensor zeros;
    zeros.name = std::string(name.substr(0, name.size() - weight.size())) + "bias";
    zeros.type = Type::f32;
    zeros.shape = {tensor.shape.back()};
    zeros.source = tensor.source;
    zeros.all_zeros = true;
    checkpoint.add(std::move(zeros));
  }
}

}  // namespace gpt2::formats
