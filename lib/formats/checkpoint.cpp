#include "formats/checkpoint.hpp"

#include "base/failure.hpp"
#include "formats/adapter/peft.hpp"
#include "formats/companions.hpp"
#include "formats/config.hpp"
#include "formats/weights/match.hpp"

namespace gpt2::formats {

Checkpoint::Checkpoint(const Location& location, const Options& options)
    : converted(ConvertedFile::open(location)), folder(converted ? converted : location.folder) {
  if (const auto base = base_asked_for(location); base && options.base.empty()) {
    fail(ErrorCode::no_base, "{} is an adapter for {}; set `base` to that model's folder",
         folder->name(), *base);
  }
  // First, since another architecture's tensors would only give a less useful error.
  require_gpt2(*folder);
  state_dict = open_state_dict(converted ? Location{folder} : location);
  state_dict.quantized = converted && converted->precision() == Precision::int8;
  if (!state_dict.notice.empty()) notices.push_back(state_dict.notice);

  const Companions companions(folder, state_dict, notices);
  config = companions.config();
  if (config.tied_head && has_own_head(state_dict, config)) {
    config.tied_head = false;
    notices.push_back(fmt::format(
        "using the lm_head.weight in {}, which differs from wte.weight, though {} ties them",
        state_dict.name, config.name));
  }
  stages = forward_pass(config, find_weights(state_dict, config));
  choose_vocabulary(options, [&] { return companions.vocabulary(); });

  precision = options.precision;
  if (precision == Precision::automatic) {
    precision = runs_at(Precision::int8) ? Precision::int8 : converted->precision();
  }
  if (converted) converted->require(precision);
}

void Checkpoint::give_notices(const text::Language& language, const Log& log) const {
  for (const std::string& notice : notices) log(LogLevel::info, "{}", notice);
  log_language(language, log);
}

void Checkpoint::read_checked(const Progress& progress,
                              const std::function<void(const Progress&)>& read) const {
  const double checking = state_dict.has_checksums() ? 0.5 : 0;
  state_dict.verify([&](double done) { progress(checking * done); });
  try {
    read([&](double done) { progress(checking + (1 - checking) * done); });
  } catch (const Failure& failure) {
    // A wrong value is more likely damage than the training's fault.
    if (converted && failure.error().code == ErrorCode::bad_model) converted->verify();
    throw;
  }
  if (converted) converted->verify();
}

std::uint64_t Checkpoint::memory_bytes() const {
  return state_dict.memory_bytes() + 3 * stages.capacity() * sizeof(model::Stage) +
         (converted ? converted->memory_bytes() : 0);
}

}  // namespace gpt2::formats
