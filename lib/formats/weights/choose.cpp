#include "formats/weights/choose.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>
#include <utility>

#include "base/failure.hpp"
#include "formats/files/cursor.hpp"
#include "formats/weights/format.hpp"

namespace gpt2::formats {
namespace {

constexpr std::string_view index_suffix = ".index";
constexpr std::size_t npos = std::string_view::npos;

/// TensorFlow's steps come after these.
constexpr std::array<std::string_view, 5> search_order = {
    "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
    "pytorch_model.bin.index.json", "ckpt.pt"};

bool may_hold_weights(std::string_view file) {
  // What transformers' Trainer leaves beside a model.
  for (const char* stem : {"training_args.", "optimizer.", "scheduler.", "scaler.", "rng_state"}) {
    if (file.starts_with(stem)) return false;
  }
  constexpr std::array suffixes = {".safetensors", ".bin",    ".pt",   ".pth", ".ckpt",
                                   ".tar",         ".gguf",   ".onnx", ".h5",  ".keras",
                                   ".msgpack",     ".tflite", ".ot",   ".zip", ".index.json"};
  return std::ranges::any_of(suffixes, [&](const char* suffix) { return file.ends_with(suffix); });
}

/// Empty unless the file is, or is named after, a part of a TensorFlow checkpoint.
std::string tensorflow_index_of(const Folder& folder, const std::string& file) {
  if (file.ends_with(index_suffix)) return file;
  if (const std::size_t data = file.rfind(".data-"); data != npos) {
    return file.substr(0, data).append(index_suffix);
  }
  const std::size_t prefix_bytes = file.ends_with(".meta") ? file.rfind('.') : npos;
  const std::string index = file.substr(0, prefix_bytes).append(index_suffix);
  return folder.find(index) ? index : "";
}

/// "model-00001-of-00002.safetensors" gives "model.safetensors.index.json". Empty for no shard.
std::string shard_index_of(const std::string& file) {
  const std::size_t of = file.rfind("-of-0");
  const std::size_t number = of == npos || of == 0 ? npos : file.rfind("-0", of - 1);
  const std::size_t suffix = file.rfind('.');
  if (number == npos || suffix == npos) return {};
  return file.substr(0, number) + file.substr(suffix) + ".index.json";
}

/// Empty if the file is one of the model's others, such as its config.
std::string weights_named(const Folder& folder, const std::string& file) {
  if (std::string index = tensorflow_index_of(folder, file); !index.empty()) return index;
  if (may_hold_weights(file)) {
    const std::string index = shard_index_of(file);
    return index.empty() ? file : index;
  }
  const auto source = folder.find(file);
  return source && format_of(*source) != Format::unknown ? file : "";
}

/// The step that the text file `checkpoint` names, less a path that may be another machine's.
std::string newest_step_named(const Folder& folder) {
  const auto file = folder.relative("checkpoint") ? nullptr : folder.find("checkpoint");
  if (!file) return {};
  const std::string text = Cursor(*file).text(std::min<std::uint64_t>(file->size(), 8192));
  const std::size_t open = text.find('"', text.find("model_checkpoint_path"));
  if (open == npos) return {};
  const std::string path = text.substr(open + 1, text.find('"', open + 1) - open - 1);
  const std::string step = path.substr(path.find_last_of("/\\") + 1, 200);
  return step.find('\0') == npos ? step : "";
}

std::uint64_t number_of(std::string_view step) {
  const std::string_view digits = step.substr(step.find_last_not_of("0123456789") + 1);
  std::uint64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

std::optional<Choice> choose_step(const Folder& folder) {
  const auto index_of = [](std::string step) { return step.append(index_suffix); };
  const std::string named = newest_step_named(folder);
  if (!named.empty() && folder.find(index_of(named))) {
    return Choice{index_of(named), fmt::format("using {}, which the file `checkpoint` in {} names",
                                               named, folder.name())};
  }

  std::string highest;
  folder.list([&](std::string_view file) {
    // macOS leaves a "._" twin of each file on foreign disks.
    if (!file.ends_with(index_suffix) || file.starts_with('.')) return;
    const std::string_view step = file.substr(0, file.size() - index_suffix.size());
    if (std::pair(number_of(step), step) >
        std::pair(number_of(highest), std::string_view(highest))) {
      highest = step;
    }
  });
  if (highest.empty()) return std::nullopt;
  const std::string aside =
      named.empty() ? "" : fmt::format("; the file `checkpoint` names {}, which is absent", named);
  return Choice{index_of(highest),
                fmt::format("using {}, the highest step in {}{}", highest, folder.name(), aside)};
}

std::optional<Choice> search(const Folder& folder, std::span<const std::string_view> files) {
  for (const std::string_view file : files) {
    if (folder.find(file)) return Choice{std::string(file)};
  }
  return choose_step(folder);
}

[[noreturn]] void explain_missing_weights(const Folder& folder) {
  std::string other;
  folder.list([&](std::string_view file) {
    const bool likely = may_hold_weights(file) || file.find(".data-0") != npos;
    if (!likely || file.starts_with('.') || folder.relative(file)) return;
    if (other.empty() || file < other) other = file;
  });
  if (other.starts_with("adapter_model.")) {
    fail(
        ErrorCode::bad_model,
        "{} holds a PEFT adapter, not a whole model; merge it with merge_and_unload, and save that",
        folder.name());
  }
  if (const auto source = other.empty() ? nullptr : folder.find(other)) {
    if (const std::string index = weights_named(folder, other); index != other) {
      fail(ErrorCode::bad_model, "{} has {} but no {}; copy it there from the same model",
           folder.name(), other, index);
    }
    if (format_of(*source) == Format::unknown) refuse_format(*source);
    fail(ErrorCode::bad_model, "{} has no model.safetensors; if {} is the model, give that file",
         folder.name(), source->name());
  }
  fail(ErrorCode::bad_model,
       "{} has no model.safetensors, pytorch_model.bin, ckpt.pt or TensorFlow checkpoint; give "
       "the folder that holds the model's weights",
       folder.name());
}

}  // namespace

Choice choose_weights(const Location& location) {
  const Folder& folder = *location.folder;
  if (!location.file.empty()) {
    if (std::string file = weights_named(folder, location.file); !file.empty()) return {file};
  }
  if (auto choice = search(folder, search_order)) return *std::move(choice);
  explain_missing_weights(folder);
}

bool has_weights(const Folder& folder) { return search(folder, search_order).has_value(); }

std::string weights_hidden_by(std::string_view file, const Folder& folder) {
  const auto place = std::ranges::find(search_order, file);
  if (place == search_order.end()) return {};
  return search(folder, {place + 1, search_order.end()}).value_or(Choice{}).file;
}

}  // namespace gpt2::formats
