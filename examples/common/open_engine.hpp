#pragma once

#include <filesystem>

#include "common/model_flags.hpp"
#include "gpt2/engine.hpp"

namespace cli {

/// The model's folder. It is downloaded if need be, except for a dry run.
std::filesystem::path find_model(const EngineFlags& flags);

/// Loads the model for a run of `requests` samples or texts, and says what it runs on. For a dry
/// run it prints the plan instead, and ends the program.
gpt2::Engine open_engine(const std::filesystem::path& folder, const EngineFlags& flags,
                         int requests);

}  // namespace cli
