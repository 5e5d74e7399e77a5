#include "formats/adapter/peft.hpp"

#include <algorithm>

#include "base/failure.hpp"
#include "formats/files/disk.hpp"
#include "formats/files/files.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "formats/weights/choose.hpp"

namespace gpt2::formats {
namespace {

constexpr std::string_view adapter_config_name = "adapter_config.json";

/// The file with the tensors of the adapter that the location stands for. Empty for none.
std::string adapter_weights(const Location& location) {
  if (location.file.starts_with("adapter_model")) return location.file;
  if (!location.file.empty() && !is_companion(location.file)) return {};
  for (const char* file : {"adapter_model.safetensors", "adapter_model.bin"}) {
    if (location.folder->find(file)) return file;
  }
  return {};
}

LoraConfig config_beside(const Folder& folder, const std::string& weights) {
  const auto source = folder.find(adapter_config_name);
  if (!source) {
    fail(ErrorCode::bad_model,
         "{} has {}, a PEFT adapter, but not its {}; copy that there, or remove the adapter",
         folder.name(), weights, adapter_config_name);
  }
  return read_lora_config(*source);
}

/// peft's patterns see the names that the modules had in training.
void note_trunk(LoraConfig& config, const StateDict& state_dict) {
  const auto is_bare = [](const Tensor& tensor) {
    return !tensor.key.empty() && tensor.key.find("lm_head") == std::string::npos &&
           tensor.name.find("transformer.") == std::string::npos;
  };
  if (std::ranges::any_of(state_dict.tensors, is_bare)) config.trunk.clear();
}

/// trl saves a value head beside its adapter as pytorch_model.bin, with no config.json.
bool has_base_beside(const Folder& home) {
  return has_weights(home) && (home.find("config.json") || !home.find("pytorch_model.bin"));
}

/// As in peft, a relative path starts at the working folder. Files that the host holds in memory
/// never lead to the disk.
bool names_local_folder(const LoraConfig& config, const Folder& home) {
  if (config.base.find('\0') != std::string::npos || !home.relative(".")) return false;
  std::error_code ignored;
  return std::filesystem::is_directory(path_of(config.base), ignored) &&
         has_weights(*open_folder(path_of(config.base)));
}

[[noreturn]] void refuse_without_base(const LoraConfig& config, const Folder& home) {
  if (config.base.empty()) {
    fail(ErrorCode::no_base,
         "{} is a LoRA adapter that names no base model; set `base` to the one it was trained on",
         home.name());
  }
  fail(ErrorCode::no_base,
       "{} is a LoRA adapter for {}{}{}, which is not a model's folder here; set `base` to that "
       "model",
       home.name(), config.base, config.revision.empty() ? "" : " at revision ", config.revision);
}

class Overlay final : public Folder {
 public:
  Overlay(std::shared_ptr<const Folder> front, std::shared_ptr<const Folder> back)
      : front_(std::move(front)), back_(std::move(back)) {}

  const std::string& name() const override { return front_->name(); }
  std::unique_ptr<Source> find(std::string_view file) const override {
    auto source = front_->find(file);
    return source ? std::move(source) : back_->find(file);
  }

 private:
  std::shared_ptr<const Folder> front_;
  std::shared_ptr<const Folder> back_;
};

}  // namespace

std::uint64_t Adapter::memory_bytes() const {
  // The base's state dict counts the one JSON walk that runs at a time.
  return sizeof(Adapter) + config.memory_bytes + merger.memory_bytes() + state_dict.memory_bytes() -
         json::walk_bytes;
}

std::unique_ptr<Adapter> open_adapter(const Location& location) {
  const std::string weights = adapter_weights(location);
  if (weights.empty()) return nullptr;
  auto adapter = std::make_unique<Adapter>(config_beside(*location.folder, weights));
  adapter->state_dict = open_state_dict({location.folder, weights});
  if (adapter->state_dict.tensors.empty()) {
    fail(ErrorCode::bad_model, "{} holds no tensors; save the adapter again",
         adapter->state_dict.name);
  }
  note_trunk(adapter->config, adapter->state_dict);
  return adapter;
}

std::unique_ptr<Adapter> adapter_within(const StateDict& state_dict, const Folder& folder) {
  const auto factor = std::ranges::find_if(state_dict.tensors, [](const Tensor& tensor) {
    return tensor.key.find(".lora_") != std::string::npos;
  });
  if (factor == state_dict.tensors.end()) return nullptr;
  if (!state_dict.find("h.0.ln_1.weight") && !state_dict.find("wpe.weight")) {
    fail(ErrorCode::bad_model,
         "{} holds an adapter, not a whole model; save it with peft's save_pretrained, and give "
         "that folder",
         state_dict.name);
  }
  if (auto config = nanogpt_lora_config(state_dict)) {
    return std::make_unique<Adapter>(*std::move(config));
  }
  const auto source = folder.find(adapter_config_name);
  if (!source) {
    fail(ErrorCode::bad_model,
         "{} holds {}, but not the lora_alpha that scales it; copy the adapter's {} beside it, or "
         "merge the adapter before you save the model",
         state_dict.name, factor->name, adapter_config_name);
  }
  auto adapter = std::make_unique<Adapter>(read_lora_config(*source));
  note_trunk(adapter->config, state_dict);
  return adapter;
}

Location find_base(const LoraConfig& config, const std::shared_ptr<const Folder>& home,
                   const std::filesystem::path& chosen) {
  if (chosen.empty() && has_base_beside(*home)) return {home};
  if (chosen.empty() && !names_local_folder(config, *home)) refuse_without_base(config, *home);
  Location base = locate(chosen.empty() ? path_of(config.base) : chosen);
  std::error_code ignored;
  const bool is_home =
      std::filesystem::equivalent(path_of(base.folder->name()), path_of(home->name()), ignored);
  if (const std::string other = adapter_weights(base); !other.empty() && !is_home) {
    fail(
        ErrorCode::bad_model,
        "the base {} has an adapter of its own, {}; convert it at `precision = f32` and set `base` "
        "to the result, or set `base` to its file of weights to leave that adapter out",
        base.folder->name(), other);
  }
  return base;
}

std::optional<std::string> base_asked_for(const Location& location) {
  const Folder& home = *location.folder;
  const std::string weights = adapter_weights(location);
  if (weights.empty() || has_base_beside(home)) return std::nullopt;
  LoraConfig config = config_beside(home, weights);
  if (config.base.empty()) return std::nullopt;
  // The name alone would fetch other weights than those that the adapter was trained on.
  const bool pinned = !config.revision.empty() && config.revision != "main";
  if (pinned && !names_local_folder(config, home)) refuse_without_base(config, home);
  return std::move(config.base);
}

std::shared_ptr<const Folder> overlay(std::shared_ptr<const Folder> adapter,
                                      std::shared_ptr<const Folder> base) {
  if (adapter == base) return adapter;
  return std::make_shared<Overlay>(std::move(adapter), std::move(base));
}

std::shared_ptr<const Folder> adapter_vocabulary(
    const std::shared_ptr<const Folder>& adapter,
    const std::function<std::shared_ptr<const Folder>()>& of_base) {
  if (has_vocabulary(*adapter)) return adapter;
  for (const char* file :
       {"tokenizer_config.json", "added_tokens.json", "special_tokens_map.json"}) {
    if (adapter->find(file)) return overlay(adapter, of_base());
  }
  return of_base();
}

}  // namespace gpt2::formats
