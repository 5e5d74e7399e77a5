// What each tensor of a checkpoint is, told by its name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {

/// peft keeps two copies of a module that is in `modules_to_save`. Their keys start with these.
inline constexpr std::string_view trained_copy = "trained:";
inline constexpr std::string_view original_copy = "original:";

/// Whether the name, after any prefix, is in one of GPT-2's modules.
bool is_gpt2_name(std::string_view name);

/// Sets each `Tensor::key`, and indexes them. Fails if the tensors are those of two models.
void assign_keys(StateDict& state_dict);

/// Fails on a tensor that is unused, unless it cannot change the logits. Adds a notice for a
/// separate head that is left out.
void refuse_unused(const StateDict& state_dict, std::vector<std::string>& notices);

}  // namespace gpt2::formats
