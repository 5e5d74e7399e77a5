// What the environment says about the hub, read as huggingface_hub reads it.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

namespace cli::hub {

struct AccessToken {
  std::string secret = {};  ///< Empty if none is to be sent.
  std::string origin = {};  ///< For messages: the variable or the file that it came from.
};

/// Without a slash at its end.
std::string endpoint();
AccessToken access_token();
bool implicit_token_is_disabled();

/// The variable that forbids downloads, if one does.
std::optional<std::string> offline_variable();

/// The cache that Hugging Face's own tools fill.
std::filesystem::path cache_folder();

/// How long the server may stay silent, when asked about a file and when sending one.
std::chrono::seconds lookup_timeout();
std::chrono::seconds download_timeout();

bool progress_bars_are_disabled();

}  // namespace cli::hub
