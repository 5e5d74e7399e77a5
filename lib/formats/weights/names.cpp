#include "formats/weights/names.hpp"

#include <algorithm>
#include <initializer_list>
#include <span>

#include "base/failure.hpp"

namespace gpt2::formats {
namespace {

using NameParts = std::span<const std::string_view>;

bool is_among(std::string_view part, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, part) != names.end();
}

bool is_layer_number(std::string_view part) {
  return !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Splits at the dots, and drops what torch.compile and other wrappers insert at any depth.
std::vector<std::string_view> split_name(std::string_view name) {
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= name.size();) {
    const std::string_view part = name.substr(start, name.find('.', start) - start);
    if (!is_among(part, {"_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module"})) {
      parts.push_back(part);
    }
    start += part.size() + 1;
  }
  return parts;
}

/// The number of parts before the first that names one of GPT-2's modules.
std::size_t prefix_length(NameParts parts) {
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const bool layer = parts[i] == "h" && i + 1 < parts.size() && is_layer_number(parts[i + 1]);
    if (layer || is_among(parts[i], {"wte", "wpe", "ln_f", "lm_head"})) return i;
  }
  return parts.size();
}

struct ParsedName {
  std::string prefix;   ///< With its last dot, and without a final "transformer.".
  std::string key;      ///< Empty if the tensor is in none of GPT-2's modules.
  std::string adapter;  ///< A PEFT model's state dict has the adapter's name in its tensors' names.
};

ParsedName parse_name(std::string_view name) {
  const std::vector<std::string_view> parts = split_name(name);
  const std::size_t root = prefix_length(parts);
  ParsedName parsed;
  if (root == parts.size()) return parsed;
  for (std::size_t i = 0; i < root; ++i) {
    if (i + 1 < root || parts[i] != "transformer") parsed.prefix.append(parts[i]) += '.';
  }

  std::string_view copy;
  bool is_factor = false;
  for (std::size_t i = root; i < parts.size(); ++i) {
    std::string_view part = parts[i];
    if (part == "lora_embedding_A") part = "lora_A";
    if (part == "lora_embedding_B") part = "lora_B";
    const bool is_lora = part == "lora_A" || part == "lora_B";
    is_factor = is_factor || is_lora;
    if (part == "original_module") {
      copy = original_copy;
    } else if (part == "modules_to_save") {
      copy = trained_copy;
    } else if (part != "base_layer" && !(is_factor && part == "weight")) {
      parsed.key.append(parsed.key.empty() ? "" : ".").append(part);
    }
    const bool names_adapter = (is_lora || part == "modules_to_save") && i + 1 < parts.size() &&
                               !is_among(parts[i + 1], {"weight", "bias", "ln_1", "ln_2", "attn",
                                                        "mlp", "c_attn", "c_proj", "c_fc"});
    if (names_adapter) parsed.adapter = parts[++i];
  }
  // The name that the head had in pytorch-pretrained-bert, and has in DialoGPT's files.
  if (parsed.key == "lm_head.decoder.weight") parsed.key = "lm_head.weight";
  parsed.key.insert(0, copy);
  return parsed;
}

[[noreturn]] void refuse_two(const StateDict& state_dict, std::string_view what, const Tensor& one,
                             const Tensor& other) {
  fail(ErrorCode::bad_model, "{} has tensors of two {}, {} and {}; save only the one to run",
       state_dict.name, what, one.name, other.name);
}

/// The causal mask and its fill value, which older versions of transformers saved.
bool is_mask(std::string_view key) {
  return key.ends_with(".attn.bias") || key.ends_with(".attn.masked_bias");
}

/// The heads of transformers' other GPT-2 classes, and trl's value head. They only read the last
/// hidden state.
std::string_view separate_head_of(const Tensor& tensor) {
  if (!tensor.key.empty()) return {};
  for (const std::string_view part : split_name(tensor.name)) {
    if (is_among(part, {"score", "classifier", "qa_outputs", "multiple_choice_head", "v_head",
                        "value_head"})) {
      return part;
    }
  }
  return {};
}

}  // namespace

bool is_gpt2_name(std::string_view name) { return !parse_name(name).key.empty(); }

void assign_keys(StateDict& state_dict) {
  const Tensor* trunk = nullptr;
  const Tensor* adapted = nullptr;
  std::string prefix;
  std::string adapter;
  const auto in_head = [](const Tensor& tensor) {
    return tensor.key.find("lm_head.") != std::string::npos;
  };
  for (Tensor& tensor : state_dict.tensors) {
    const ParsedName parsed = parse_name(tensor.name);
    tensor.key = parsed.key;
    if (!parsed.adapter.empty()) {
      if (adapted && parsed.adapter != adapter)
        refuse_two(state_dict, "adapters", *adapted, tensor);
      adapted = &tensor;
      adapter = parsed.adapter;
    }
    if (tensor.key.empty() || in_head(tensor)) continue;
    if (trunk && parsed.prefix != prefix) refuse_two(state_dict, "models", *trunk, tensor);
    trunk = &tensor;
    prefix = parsed.prefix;
  }
  // A module of the user's own may hold the head beside the rest of the model.
  for (const Tensor& tensor : state_dict.tensors) {
    if (trunk && in_head(tensor) && !prefix.starts_with(parse_name(tensor.name).prefix)) {
      refuse_two(state_dict, "models", *trunk, tensor);
    }
  }
  state_dict.index();
}

void refuse_unused(const StateDict& state_dict, std::vector<std::string>& notices) {
  std::string_view head;
  for (const Tensor& tensor : state_dict.tensors) {
    if (tensor.used || is_mask(tensor.key) || tensor.key.starts_with(original_copy)) continue;
    head = separate_head_of(tensor);
    if (!head.empty()) continue;
    fail(ErrorCode::bad_model,
         "{} holds the tensor {}, which libgpt2's GPT-2 has no place for; if the model's text does "
         "not depend on it, save the model without it",
         tensor.source->name(), tensor.name);
  }
  if (head.empty()) return;
  notices.push_back(fmt::format("leaving out the {} in {}: the logits do not depend on that head",
                                head, state_dict.name));
}

}  // namespace gpt2::formats
