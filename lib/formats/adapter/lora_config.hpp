// LoRA's settings: peft's adapter_config.json, or what a fork of nanoGPT saves.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {

/// The defaults are peft's. A module is named as in a tensor's key: "h.0.attn.c_attn".
struct LoraConfig {
  /// Modules chosen by a regular expression, or by the ends of their names.
  struct Modules {
    std::optional<std::string> pattern = {};
    std::vector<std::string> names = {};
  };

  /// A rank or an alpha for the modules whose names end in a regular expression.
  struct Override {
    std::string pattern;
    double value = 0;
  };

  /// Whether the module must have LoRA's factors, or must not. Nothing if the tensors decide.
  std::optional<bool> targets(const std::string& module) const;
  /// Whether the tensor with this key is in a module that was trained whole.
  bool saves(const std::string& key) const;
  int rank_of(const std::string& module, const Tensor& lora_a) const;
  float scale_of(const std::string& module, int module_rank) const;

  std::string name;  ///< What a message should call it.
  std::string base = {};
  std::string revision = {};  ///< Of the base, on a hub.
  int rank = 8;               ///< 0 if only the tensors tell.
  double alpha = 8;
  bool rank_stabilized = false;
  bool has_bias = false;   ///< lora_B has one.
  bool ties_head = false;  ///< Then the head may have factors without being a target.
  std::vector<Override> ranks = {};
  std::vector<Override> alphas = {};

  bool lists_targets = true;
  Modules targeted = {};
  Modules excluded = {};
  std::vector<std::string> saved = {};
  std::vector<std::int64_t> layers = {};  ///< Empty for all.
  /// What peft has before the name of each module but the head. Empty for a bare GPT2Model.
  std::string trunk = "transformer.";

  std::uint64_t memory_bytes = 0;
};

/// Any setting that is not plain LoRA's is refused by name.
LoraConfig read_lora_config(const Source& source);
/// Nothing unless the checkpoint records LoRA's alpha.
std::optional<LoraConfig> nanogpt_lora_config(const StateDict& state_dict);

}  // namespace gpt2::formats
