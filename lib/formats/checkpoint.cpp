#include "formats/checkpoint.hpp"

#include "base/failure.hpp"
#include "formats/companions.hpp"
#include "formats/config.hpp"
#include "formats/weights/choose.hpp"
#include "formats/weights/match.hpp"
#include "formats/weights/values.hpp"

namespace gpt2::formats {
namespace {

/// For a model that opens without an adapter, though its folder may have an adapter's config.
void account_for_adapter_files(const Location& location, std::vector<std::string>& notices) {
  const Folder& folder = *location.folder;
  if (!folder.find("adapter_config.json")) return;
  if (location.file.empty()) {
    fail(ErrorCode::bad_model,
         "{} has adapter_config.json but no adapter_model.safetensors; copy that there, or remove "
         "adapter_config.json if the adapter is already merged",
         folder.name());
  }
  notices.push_back(fmt::format("using {} alone; give the folder {} to apply the adapter in it",
                                location.file, folder.name()));
}

}  // namespace

Checkpoint::Checkpoint(const Location& named, const Options& options)
    : adapter(open_adapter(named)) {
  Location location = adapter ? find_base(adapter->config, named.folder, options.base) : named;
  if (is_companion(location.file)) location.file.clear();
  converted = ConvertedFile::open(location);
  const std::shared_ptr<const Folder> home = converted ? converted : location.folder;
  folder = adapter ? overlay(named.folder, home) : home;

  // First, since another architecture's tensors would only give a less useful error.
  require_gpt2(*home);
  state_dict = open_state_dict(converted ? Location{home} : location);
  if (converted) converted->adapt(state_dict);
  notices.insert(notices.end(), state_dict.notices.begin(), state_dict.notices.end());
  if (!adapter) adapter = adapter_within(state_dict, *home);
  if (!adapter) account_for_adapter_files(location, notices);
  check_base(options);

  const Companions companions(home, state_dict, notices);
  config = companions.config();
  weights = match_weights(state_dict, adapter.get(), config, notices);
  stages = forward_pass(config, weights);
  reads_in_order = converted && converted->reads_in_order();
  choose_vocabulary(options, [&] {
    const auto of_base = [&] { return companions.vocabulary(); };
    return folder == home ? of_base() : adapter_vocabulary(named.folder, of_base);
  });

  precision = options.precision;
  if (precision == Precision::automatic) {
    precision = runs_at(Precision::int8) ? Precision::int8 : converted->precision();
  }
  if (converted) converted->require(precision);
}

void Checkpoint::check_base(const Options& options) const {
  if (!options.base.empty() && (!adapter || adapter->state_dict.tensors.empty())) {
    fail(ErrorCode::invalid_input, "`base` is for a LoRA adapter, but {} is a whole model",
         state_dict.name);
  }
  if (adapter && state_dict.quantized) {
    fail(ErrorCode::bad_model,
         "{} holds its weights at int8, so no adapter can be merged into it; set `base` to the "
         "original model",
         state_dict.name);
  }
}

void Checkpoint::give_notices(const text::Language& language, const Log& log) const {
  log(LogLevel::debug, "using the weights in {}, the settings in {} and the vocabulary in {}",
      state_dict.name, config.name, vocabulary_folder->name());
  for (const std::string& notice : notices) log(LogLevel::info, "{}", notice);
  if (adapter) {
    log(LogLevel::info, "merging the LoRA adapter of {} into {} weights of {}",
        adapter->config.name, adapter->merger.merged_count(), state_dict.name);
  }
  for (const text::Note& note : language.notes) log(note.level, "{}", note.text);
}

void Checkpoint::read_checked(const Progress& progress,
                              const std::function<void(const Progress&)>& read) const {
  const double checking = state_dict.checksums.empty() ? 0 : 0.25;
  if (adapter) {
    adapter->state_dict.verify([&](double /*done*/) { progress(0); });
    refuse_zero_filled(adapter->state_dict, tokens_in_use_);
  }
  state_dict.verify([&](double done) { progress(checking * done); });
  if (!converted) refuse_zero_filled(state_dict, tokens_in_use_);
  try {
    read([&](double done) { progress(checking + (1 - checking) * done); });
  } catch (const Failure& failure) {
    // If the file is damaged, say so rather than blame the training for a wrong value.
    if (converted && failure.error().code == ErrorCode::bad_model) converted->verify();
    throw;
  }
  if (converted) converted->verify();
}

std::uint64_t Checkpoint::memory_bytes() const {
  return state_dict.memory_bytes() + 3 * stages.capacity() * sizeof(model::Stage) +
         weights.layers.capacity() * sizeof(model::Layer) +
         (adapter ? adapter->memory_bytes() : 0) + (converted ? converted->memory_bytes() : 0);
}

}  // namespace gpt2::formats
