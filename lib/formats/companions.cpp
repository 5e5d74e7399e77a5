#include "formats/companions.hpp"

#include <algorithm>
#include <array>
#include <optional>

#include "base/failure.hpp"
#include "formats/config.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "formats/weights/match.hpp"

namespace gpt2::formats {
namespace {

bool same_sizes(const ModelShape& a, const ModelShape& b) {
  return a.layers == b.layers && a.width == b.width && a.vocabulary == b.vocabulary &&
         a.positions == b.positions;
}

bool same_bytes(const Source& a, const Source& b) {
  if (a.size() != b.size()) return false;
  std::array<std::byte, 4096> ours{};
  std::array<std::byte, 4096> theirs{};
  for (std::uint64_t at = 0; at < a.size(); at += ours.size()) {
    const std::size_t count = std::min<std::uint64_t>(ours.size(), a.size() - at);
    a.read(at, std::span(ours).first(count));
    b.read(at, std::span(theirs).first(count));
    if (ours != theirs) return false;
  }
  return true;
}

bool same_vocabulary(const Folder& a, const Folder& b) {
  constexpr std::array files = {"encoder.json",
                                "vocab.bpe",
                                "vocab.json",
                                "merges.txt",
                                "vocab.txt",
                                "tokenizer.json",
                                "spiece.model",
                                "meta.pkl",
                                "added_tokens.json",
                                "tokenizer_config.json",
                                "special_tokens_map.json"};
  return std::ranges::all_of(files, [&](const char* file) {
    const auto ours = a.find(file);
    const auto theirs = b.find(file);
    return ours && theirs ? same_bytes(*ours, *theirs) : ours == theirs;
  });
}

std::optional<model::Config> sound_hparams(const Folder& folder) {
  try {
    const auto file = folder.find("hparams.json");
    return file ? std::optional(read_hparams(*file)) : std::nullopt;
  } catch (const Failure&) {
    return std::nullopt;  // A broken model in another folder must not stop this one.
  }
}

/// The heads of the model of these sizes that OpenAI published.
std::optional<int> published_heads(const ModelShape& shape) {
  constexpr std::array<ModelShape, 4> published = {
      {{12, 12, 768}, {24, 16, 1024}, {36, 20, 1280}, {48, 25, 1600}}};
  for (const ModelShape& model : published) {
    if (model.layers == shape.layers && model.width == shape.width) return model.heads;
  }
  return std::nullopt;
}

}  // namespace

/// A run in checkpoint/NAME/ takes its config and vocabulary from models/SIZE/, and does not record
/// which SIZE. These are the folders that fit its tensors. They are sorted only for messages.
std::vector<Companions::BaseModel> Companions::base_models() const {
  const auto models = folder_->relative("../../models");
  if (!models) return {};
  const ModelShape shape = shape_of(state_dict_);
  const std::optional<model::Config> own = sound_hparams(*folder_);
  std::vector<BaseModel> bases;
  models->list([&](std::string_view name) {
    auto model = models->relative(name);
    auto config = model ? sound_hparams(*model) : std::nullopt;
    if (!config || !same_sizes(config->shape, shape)) return;
    if (own && own->shape.heads != config->shape.heads) return;
    bases.push_back({std::move(model), *std::move(config)});
  });
  std::ranges::sort(bases, {}, [](const BaseModel& base) { return base.folder->name(); });
  return bases;
}

std::shared_ptr<const Folder> Companions::base_vocabulary() const {
  std::shared_ptr<const Folder> found;
  for (const BaseModel& base : base_models()) {
    if (!has_vocabulary(*base.folder)) continue;
    if (!found) {
      found = base.folder;
    } else if (!same_vocabulary(*found, *base.folder)) {
      fail(ErrorCode::bad_model,
           "{} has no vocabulary, and both {} and {} fit it, with different ones; set `tokenizer` "
           "to the one that it was trained from",
           folder_->name(), found->name(), base.folder->name());
    }
  }
  return found;
}

/// nanoGPT keeps a vocabulary of characters in data/DATASET/, beside the folder of its runs.
std::shared_ptr<const Folder> Companions::dataset() const {
  const std::string& name = state_dict_.dataset;
  if (name.empty() || name.find("..") != std::string::npos) return nullptr;
  for (const char* data : {"../data/", "../../data/"}) {
    auto folder = folder_->relative(data + name);
    if (folder && folder->find("meta.pkl")) return folder;
  }
  return nullptr;
}

model::Config Companions::config() const {
  if (state_dict_.origin == Origin::nanogpt) return nanogpt_config(state_dict_);
  const bool tensorflow = state_dict_.origin == Origin::tensorflow;
  if (const auto file = tensorflow ? folder_->find("hparams.json") : nullptr) {
    return read_hparams(*file);
  }
  if (!tensorflow || folder_->find("config.json")) return read_config(*folder_);

  if (const std::vector<BaseModel> bases = base_models(); !bases.empty()) {
    const BaseModel& first = bases.front();
    bool agree = true;
    std::string choices;
    for (const auto& [folder, config] : bases) {
      agree = agree && config.shape.heads == first.config.shape.heads;
      choices += fmt::format("{}{} in {}", choices.empty() ? "" : ", ", config.shape.heads,
                             folder->name());
    }
    if (!agree) {
      fail(ErrorCode::bad_model,
           "{} has no hparams.json, and the models that fit it disagree on n_head: {}; copy the "
           "hparams.json of the one that it was trained from beside the checkpoint",
           folder_->name(), choices);
    }
    notices_.push_back(fmt::format("using the hparams.json in {}", first.folder->name()));
    return first.config;
  }
  model::Config config{.name = "OpenAI's hparams.json", .shape = shape_of(state_dict_)};
  const std::optional<int> heads = published_heads(config.shape);
  if (!heads || config.shape.vocabulary == 0 || config.shape.positions == 0) {
    fail(ErrorCode::bad_model,
         "{} has no hparams.json, which alone gives the number of heads, and no folder in "
         "../../models has one that fits; copy it there from the model that this one was trained "
         "from",
         folder_->name());
  }
  config.shape.heads = *heads;
  notices_.push_back(
      fmt::format("{} has no hparams.json; taking {} heads, as OpenAI's model of this size has",
                  folder_->name(), *heads));
  return config;
}

std::shared_ptr<const Folder> Companions::vocabulary() const {
  if (has_vocabulary(*folder_)) return folder_;
  auto other = state_dict_.origin == Origin::tensorflow ? base_vocabulary() : dataset();
  if (other && has_vocabulary(*other)) {
    notices_.push_back(fmt::format("using the vocabulary in {}", other->name()));
    return other;
  }

  const int size = shape_of(state_dict_).vocabulary;
  if (is_gpt2_vocabulary(size)) {
    fail(ErrorCode::no_vocabulary,
         "{} has no tokenizer, and the model has as many tokens as GPT-2; copy GPT-2's vocab.json "
         "and merges.txt there, or set `tokenizer` to their folder",
         folder_->name());
  }
  if (state_dict_.origin == Origin::nanogpt) {
    fail(ErrorCode::bad_model,
         "{} has no meta.pkl, and nor has ../data/{}; copy it there from the data that the model "
         "was trained on",
         folder_->name(), state_dict_.dataset);
  }
  return folder_;
}

}  // namespace gpt2::formats
