// The settings and the rules that choose modules are those of peft's LoraConfig.
#include "formats/adapter/lora_config.hpp"

#include <algorithm>
#include <cmath>

#include "base/failure.hpp"
#include "formats/config.hpp"
#include "formats/encodings/pattern.hpp"

namespace gpt2::formats {
namespace {

constexpr int max_lora_rank = 1 << 12;
/// Each pattern is tried on each module. A rank and an alpha for every module of the 1558M model
/// take a third of this.
constexpr std::uint64_t max_lora_config_bytes = 64 << 10;

/// They act only in training, or are records. peft sets fan_in_fan_out itself for each layer, and
/// loads whatever biases the file has. The *_config keys only steer `init_lora_weights`.
constexpr std::string_view harmless_lora_keys =
    " auto_mapping astra_config bias corda_config eva_config fan_in_fan_out inference_mode"
    " loftq_config lora_ga_config megatron_core merge_weights peft_version qalora_group_size"
    " runtime_config ";

std::string valid_pattern(const Setting& setting, std::string_view pattern) {
  if (!full_match(pattern, "")) {
    fail(ErrorCode::bad_model,
         "{} has the regular expression {} in {}, which libgpt2 cannot read; write it without "
         "flags, look-behind or references",
         setting.file, json::describe(pattern), setting.key);
  }
  return std::string(pattern);
}

void add_modules(LoraConfig::Modules& modules, const Setting& setting) {
  if (setting.path.size() == 1) {
    modules.pattern = valid_pattern(setting, setting.text());
  } else {
    modules.names.emplace_back(setting.item().text());
  }
}

/// The others, such as PiSSA and OLoRA, change the base's weights before training starts.
bool leaves_base_alone(const Setting& initialisation) {
  return std::holds_alternative<bool>(initialisation.value) || initialisation.is("gaussian") ||
         initialisation.is("eva") || initialisation.is("orthogonal") || initialisation.is("nora");
}

void apply_lora(LoraConfig& config, const Setting& setting) {
  const std::string& key = setting.key;
  const auto pattern = [&] { return valid_pattern(setting, setting.path.back().key); };
  if (key == "peft_type") {
    // Checked before the other keys.
  } else if (key == "base_model_name_or_path") {
    config.base = setting.text();
  } else if (key == "revision") {
    config.revision = setting.text();
  } else if (key == "r") {
    config.rank = setting.count(max_lora_rank);
  } else if (key == "lora_alpha") {
    config.alpha = setting.number();
  } else if (key == "use_rslora") {
    config.rank_stabilized = setting.flag();
  } else if (key == "lora_bias") {
    config.has_bias = setting.flag();
  } else if (key == "ensure_weight_tying") {
    config.ties_head = setting.flag();
  } else if (key == "rank_pattern") {
    config.ranks.push_back({pattern(), double(setting.item().count(max_lora_rank))});
  } else if (key == "alpha_pattern") {
    config.alphas.push_back({pattern(), setting.item().number()});
  } else if (key == "target_modules") {
    add_modules(config.targeted, setting);
  } else if (key == "exclude_modules") {
    add_modules(config.excluded, setting);
  } else if (key == "modules_to_save") {
    config.saved.emplace_back(setting.item().text());
  } else if (key == "layers_to_transform") {
    config.layers.push_back(setting.item().integer());
  } else if (key == "layers_pattern") {
    if (!setting.is("h") && !setting.is("transformer.h") && !setting.is(""))
      setting.refuse("\"h\"");
  } else if (key == "init_lora_weights") {
    if (!leaves_base_alone(setting)) {
      setting.refuse("an adapter that leaves its base unchanged; merge it with merge_and_unload");
    }
  } else if (!is_listed(harmless_lora_keys, key) && !is_record(key) && !setting.is_off()) {
    setting.refuse("plain LoRA; merge this adapter with peft's merge_and_unload, and save that");
  }
}

bool ends_in(const std::string& path, const std::string& name) {
  return path == name || path.ends_with('.' + name);
}

bool selects(const LoraConfig::Modules& modules, const std::string& path) {
  if (modules.pattern) return full_match(*modules.pattern, path) == true;
  return std::ranges::any_of(modules.names, [&](const auto& name) { return ends_in(path, name); });
}

std::string path_in_peft(const LoraConfig& config, const std::string& module) {
  return module.starts_with("lm_head") ? module : config.trunk + module;
}

/// peft's rule for a key of rank_pattern or alpha_pattern.
bool ends_in_pattern(std::string_view path, const std::string& pattern) {
  if (pattern.find_first_of(R"(\^$*+?{[(|)") != std::string::npos) {
    return full_match(R"((.*\.)?()" + pattern + ')', path) == true;
  }
  // There may be a plain name for each module, so those are compared directly.
  if (pattern.size() > path.size()) return false;
  const std::size_t start = path.size() - pattern.size();
  const auto fits = [](char wanted, char letter) { return wanted == '.' || wanted == letter; };
  return (start == 0 || path[start - 1] == '.') &&
         std::ranges::equal(pattern, path.substr(start), fits);
}

double overridden(const std::vector<LoraConfig::Override>& overrides, const std::string& path,
                  double otherwise) {
  for (const auto& [pattern, value] : overrides) {
    if (ends_in_pattern(path, pattern)) return value;
  }
  return otherwise;
}

}  // namespace

std::optional<bool> LoraConfig::targets(const std::string& module) const {
  if (!lists_targets || (ties_head && module == "lm_head")) return std::nullopt;
  const std::string path = path_in_peft(*this, module);
  if (selects(excluded, path) || saves(module + ".weight")) return false;
  const bool in_layer = module.starts_with("h.");
  if (targeted.pattern == "all-linear") return in_layer;
  if (!selects(targeted, path)) return false;
  if (layers.empty() || targeted.pattern || std::ranges::count(targeted.names, path) > 0) {
    return true;
  }
  return in_layer && std::ranges::count(layers, std::stoi(module.substr(2))) > 0;
}

bool LoraConfig::saves(const std::string& key) const {
  const std::string path = '.' + path_in_peft(*this, key);
  return std::ranges::any_of(saved, [&](const std::string& module) {
    return path.find('.' + module + '.') != std::string::npos;
  });
}

int LoraConfig::rank_of(const std::string& module, const Tensor& lora_a) const {
  if (rank != 0) return static_cast<int>(overridden(ranks, path_in_peft(*this, module), rank));
  const std::int64_t rows = lora_a.shape.empty() ? 1 : lora_a.shape[0];
  return static_cast<int>(std::clamp<std::int64_t>(rows, 1, max_lora_rank));
}

float LoraConfig::scale_of(const std::string& module, int module_rank) const {
  const double divisor = rank_stabilized ? std::sqrt(module_rank) : module_rank;
  return static_cast<float>(overridden(alphas, path_in_peft(*this, module), alpha) / divisor);
}

LoraConfig read_lora_config(const Source& source) {
  if (source.size() > max_lora_config_bytes) {
    fail(ErrorCode::bad_model,
         "{} has {} bytes, more than the limit of {}; merge the adapter with "
         "peft's merge_and_unload, and save that",
         source.name(), source.size(), max_lora_config_bytes);
  }
  // First, since another kind's settings would only give a less useful error.
  bool has_type = false;
  walk_settings(source, [&](const Setting& setting) {
    if (setting.key != "peft_type") return;
    has_type = true;
    if (!setting.is("LORA")) {
      setting.refuse("LORA; if peft's merge_and_unload can merge this adapter, save that");
    }
  });
  if (!has_type) {
    fail(ErrorCode::bad_model,
         "{} has no peft_type, so peft did not write it; libgpt2 runs only "
         "peft's LoRA adapters",
         source.name());
  }

  // Each three bytes may be an empty name, in a vector that has just grown.
  LoraConfig config{.name = source.name(), .memory_bytes = source.size() * sizeof(std::string)};
  walk_settings(source, [&](const Setting& setting) {
    if (!setting.is_null()) apply_lora(config, setting);
  });
  // peft's default for GPT-2.
  if (!config.targeted.pattern && config.targeted.names.empty()) config.targeted.names = {"c_attn"};
  return config;
}

std::optional<LoraConfig> nanogpt_lora_config(const StateDict& state_dict) {
  LoraConfig config{
      .name = "the model_args of " + state_dict.name, .rank = 0, .lists_targets = false};
  bool has_alpha = false;
  for (const auto& [key, value] : state_dict.arguments) {
    const Setting setting{config.name, key, value};
    if (setting.is_null()) continue;
    if (key == "lora_rank" || key == "lora_r") config.rank = setting.count(max_lora_rank);
    if (key == "lora_alpha") config.alpha = setting.number();
    has_alpha = has_alpha || key == "lora_alpha";
  }
  return has_alpha ? std::optional(std::move(config)) : std::nullopt;
}

}  // namespace gpt2::formats
