#include "formats/weights/choose.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "formats/config.hpp"
#include "formats/files/cursor.hpp"
#include "formats/weights/readers.hpp"

namespace gpt2::formats {
namespace {

constexpr std::string_view index_suffix = ".index";
constexpr std::size_t npos = std::string_view::npos;

/// TensorFlow's steps come after these.
constexpr std::array<std::string_view, 5> search_order = {
    "model.safetensors", "model.safetensors.index.json", "pytorch_model.bin",
    "pytorch_model.bin.index.json", "ckpt.pt"};

constexpr std::string_view companions =
    " .gitattributes LICENSE README.md adapter_config.json added_tokens.json all_results.json"
    " characters.utf8 chat_template.jinja checkpoint config.json counter encoder.json"
    " eval_results.json generation_config.json hparams.json merges.txt meta.pkl optimizer.bin"
    " optimizer.pt rng_state.pth scaler.pt scheduler.bin scheduler.pt special_tokens_map.json"
    " spiece.model tokenizer.json tokenizer_config.json train_results.json trainer_state.json"
    " training_args.bin vocab.bpe vocab.json vocab.txt ";

/// Only for the error about a folder without weights under a usual name.
bool may_hold_weights(std::string_view file) {
  constexpr std::string_view suffixes =
      " 7z bin bz2 ckpt gguf gz h5 keras msgpack onnx ot pkl pt pth rar safetensors tar tflite tgz"
      " xz zip zst ";
  if (is_companion(file) || file.starts_with("rng_state")) return false;
  return is_listed(suffixes, file.substr(file.rfind('.') + 1)) || file.ends_with(".index.json") ||
         file.find(".data-0") != npos;
}

/// Empty unless the file is, or is named after, a part of a TensorFlow checkpoint.
std::string tensorflow_index_of(const Folder& folder, const std::string& file) {
  if (file.ends_with(index_suffix)) return file;
  if (const std::size_t data = file.rfind(".data-"); data != npos) {
    return file.substr(0, data).append(index_suffix);
  }
  const std::size_t prefix_bytes = file.ends_with(".meta") ? file.rfind('.') : npos;
  if (prefix_bytes == npos && folder.find(file)) return "";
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

/// The file itself, or the index that it is a part of.
std::string weights_named(const Folder& folder, const std::string& file) {
  if (std::string index = tensorflow_index_of(folder, file); !index.empty()) return index;
  const std::string index = shard_index_of(file);
  return index.empty() ? file : index;
}

/// The step that the text file `checkpoint` names. Its path is dropped: it may be another
/// machine's.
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
  std::string rival;
  folder.list([&](std::string_view file) {
    // macOS leaves a "._" twin of each file on foreign disks.
    if (!file.ends_with(index_suffix) || file.starts_with('.')) return;
    const std::string_view step = file.substr(0, file.size() - index_suffix.size());
    if (highest.empty() || number_of(step) > number_of(highest)) {
      highest = step;
      rival.clear();
    } else if (number_of(step) == number_of(highest)) {
      rival = step;
    }
  });
  if (!rival.empty()) {
    fail(ErrorCode::bad_model,
         "{} has both {} and {}, and neither is a later step; give one of them", folder.name(),
         std::min(highest, rival), std::max(highest, rival));
  }
  if (highest.empty()) return std::nullopt;
  const std::string aside =
      named.empty() ? "" : fmt::format("; the file `checkpoint` names {}, which is absent", named);
  return Choice{index_of(highest),
                fmt::format("using {}, the highest step in {}{}", highest, folder.name(), aside)};
}

/// The first of `files` that is present, or else any TensorFlow index. Empty if there is neither.
std::string first_present(const Folder& folder, std::span<const std::string_view> files) {
  for (const std::string_view file : files) {
    if (folder.find(file)) return std::string(file);
  }
  std::string index;
  folder.list([&](std::string_view file) {
    if (file.ends_with(index_suffix) && !file.starts_with('.') && file > index) index = file;
  });
  return index;
}

/// The first few by name of the files and folders in it that may be models.
std::vector<std::string> likely_models(const Folder& folder) {
  constexpr std::size_t most = 6;
  std::vector<std::string> names;
  folder.list([&](std::string_view file) {
    if (file.starts_with('.')) return;
    const auto inner = folder.relative(file);
    bool likely = !inner && may_hold_weights(file);
    if (inner) {
      inner->list([&](std::string_view name) { likely = likely || may_hold_weights(name); });
    }
    if (!likely) return;
    const std::string name = std::string(file) + (inner ? "/" : "");
    names.insert(std::ranges::lower_bound(names, name), name);
    if (names.size() > most) names.pop_back();
  });
  return names;
}

[[noreturn]] void explain_missing_weights(const Folder& folder) {
  const std::vector<std::string> names = likely_models(folder);
  if (names.empty()) {
    fail(ErrorCode::bad_model,
         "{} has no model.safetensors, pytorch_model.bin, ckpt.pt or TensorFlow checkpoint; give "
         "the folder that holds the model's weights",
         folder.name());
  }
  std::string list;
  for (const std::string& name : names) {
    list += (list.empty() ? "" : ", ") + name;
    if (name.ends_with('/')) continue;
    if (const std::string index = weights_named(folder, name); index != name) {
      fail(ErrorCode::bad_model, "{} has {} but no {}; copy it there from the same model",
           folder.name(), name, index);
    }
  }
  const auto source = names.size() == 1 && !list.ends_with('/') ? folder.find(list) : nullptr;
  if (!source) {
    fail(ErrorCode::bad_model,
         "{} has no model.safetensors, but has {}; give the one that is the model", folder.name(),
         list);
  }
  if (format_of(*source) == Format::unknown) refuse_format(*source);
  fail(ErrorCode::bad_model, "{} has no model.safetensors; if {} is the model, give that file",
       folder.name(), source->name());
}

}  // namespace

bool is_companion(std::string_view file) { return is_listed(companions, file); }

Choice choose_weights(const Location& location) {
  const Folder& folder = *location.folder;
  if (!location.file.empty() && !is_companion(location.file)) {
    return {weights_named(folder, location.file)};
  }
  const std::string file = first_present(folder, search_order);
  if (file.empty()) explain_missing_weights(folder);
  if (file.ends_with(index_suffix)) return choose_step(folder).value_or(Choice{file});

  // transformers' two formats normally hold the same model. Another tool's files may not.
  const bool has_nanogpt = file != search_order.back() && folder.find(search_order.back());
  const std::string other =
      has_nanogpt ? std::string(search_order.back()) : first_present(folder, {});
  if (other.empty()) return {file};
  return {file, fmt::format("using {} in {}, not {}", file, folder.name(), other)};
}

bool has_weights(const Folder& folder) { return !first_present(folder, search_order).empty(); }

std::string weights_hidden_by(std::string_view file, const Folder& folder) {
  const auto place = std::ranges::find(search_order, file);
  if (place == search_order.end()) return {};
  // An adapter would take the file for its base.
  for (const char* adapter : {"adapter_model.safetensors", "adapter_model.bin"}) {
    if (folder.find(adapter)) return adapter;
  }
  return first_present(folder, {place + 1, search_order.end()});
}

}  // namespace gpt2::formats
