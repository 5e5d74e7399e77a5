// Finds a LoRA adapter, and the base model that it belongs on.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "formats/adapter/lora_config.hpp"
#include "formats/adapter/merge.hpp"
#include "formats/weights/state_dict.hpp"

namespace gpt2::formats {

struct Adapter {
  explicit Adapter(LoraConfig settings) : config(std::move(settings)) {}

  std::uint64_t memory_bytes() const;

  LoraConfig config;
  StateDict state_dict;  ///< Empty if the factors are among the base's own tensors.
  Merger merger;
};

/// The adapter that peft saved there. Null if there is none, or if the location names other
/// weights.
std::unique_ptr<Adapter> open_adapter(const Location& location);
/// For a model that was saved with LoRA's factors among its tensors. Null if it has none.
std::unique_ptr<Adapter> adapter_within(const StateDict& state_dict, const Folder& folder);

/// The base for the adapter in `home`: `chosen` unless that is empty, else the weights beside it,
/// else the folder that it names. Fails as `no_base` if there is none.
Location find_base(const LoraConfig& config, const std::shared_ptr<const Folder>& home,
                   const std::filesystem::path& chosen);
/// The `base_model_name_or_path` of an adapter that has no base beside it.
std::optional<std::string> base_asked_for(const Location& location);

/// An adapter's files, and behind them those of its base. It has the adapter's name.
std::shared_ptr<const Folder> overlay(std::shared_ptr<const Folder> adapter,
                                      std::shared_ptr<const Folder> base);
/// The adapter's own vocabulary, or else its base's, with any tokens that the adapter's files add.
std::shared_ptr<const Folder> adapter_vocabulary(
    const std::shared_ptr<const Folder>& adapter,
    const std::function<std::shared_ptr<const Folder>()>& of_base);

}  // namespace gpt2::formats
