#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "flags/model_flags.hpp"
#include "gpt2/engine.hpp"

namespace cli {

/// The model's folder. It is downloaded if need be, except for a dry run. Without
/// `--precision`, a converted file's becomes that of the flags.
std::filesystem::path find_model(EngineFlags& flags);

/// Passes on what the library logs.
void log_message(gpt2::LogLevel level, std::string_view message);

/// Runs `work`, and if the model has no vocabulary files, again with GPT-2's own as the tokenizer.
void with_vocabulary(const EngineFlags& flags, const std::function<void(const EngineFlags&)>& work);

/// Loads the model for a run of `requests` samples or texts, on each card if the flags list some,
/// and says what it runs on. For a dry run it prints the plan instead, and ends the program.
std::vector<gpt2::Engine> open_engines(const std::filesystem::path& folder,
                                       const EngineFlags& flags, int requests);
/// The same, for work that one engine must do. Fails if the flags list several cards.
gpt2::Engine open_engine(const std::filesystem::path& folder, const EngineFlags& flags,
                         int requests);

/// Fails if the idle engine refuses the request's settings, whatever its text. Computes nothing.
void check_settings(gpt2::Engine& engine, gpt2::Request request);
void check_settings(gpt2::Engine& engine, gpt2::ScoreRequest request);

}  // namespace cli
