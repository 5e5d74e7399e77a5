#include "hub/find_model.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "hub/cache.hpp"
#include "hub/download.hpp"
#include "system/environment.hpp"
#include "system/path.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

struct KnownModel {
  std::string_view repository;
  /// OpenAI first published the two smallest under wrong sizes, and scripts still use those.
  std::array<std::string_view, 3> names;
};

constexpr std::array<KnownModel, 5> known_models = {{
    {"openai-community/gpt2", {"gpt2", "124m", "117m"}},
    {"openai-community/gpt2-medium", {"gpt2-medium", "355m", "345m"}},
    {"openai-community/gpt2-large", {"gpt2-large", "774m"}},
    {"openai-community/gpt2-xl", {"gpt2-xl", "1558m", "1.5b"}},
    {"distilbert/distilgpt2", {"distilgpt2"}},
}};

/// By the hub's rules, which also keep the name from leading out of a folder or a URL.
bool is_hub_name(std::string_view name) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789_-.";
  return !name.empty() && name.front() != '.' && name.front() != '-' &&
         lower_case(name).find_first_not_of(allowed) == std::string::npos;
}

/// Empty unless the name is known, or has the form owner/name.
std::string repository_of(const std::string& name) {
  for (const KnownModel& model : known_models) {
    if (std::count(model.names.begin(), model.names.end(), lower_case(name)) > 0) {
      return std::string(model.repository);
    }
  }
  const std::size_t slash = name.find('/');
  const bool valid = slash != std::string::npos && is_hub_name(name.substr(0, slash)) &&
                     is_hub_name(name.substr(slash + 1));
  return valid ? name : "";
}

/// The user's own files are always taken as they are, so that the library can say what is wrong
/// with them, and no download lands among them.
bool is_usable(const fs::path& path, Parts needed) {
  std::error_code ignored;
  if (!fs::exists(path, ignored)) return false;
  if (fs::is_directory(path, ignored) && fs::is_empty(path, ignored)) return false;
  return !hub::is_download(path) || is_complete(path, needed);
}

bool offline() {
  const std::string value = lower_case(environment("HF_HUB_OFFLINE"));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

/// A mistyped path, such as checkpoint/run2, has the form of a name on the hub.
std::string note_on_path(const fs::path& name) {
  std::error_code ignored;
  if (!fs::is_directory(name.parent_path(), ignored) || fs::exists(name, ignored)) return "";
  return concat("cannot find ", name.string(), ": the folder ", name.parent_path().string(),
                " has no ", name.filename().string(), "\n  as a name on Hugging Face: ");
}

fs::path found(const fs::path& path) {
  say(Level::debug, "the model is at " + path.string());
  return path;
}

}  // namespace

fs::path find_model(const std::string& name, const fs::path& models_dir, Parts needed,
                    std::string_view no_download_reason) {
  if (name.empty()) fail(ErrorCode::invalid_input, "--model is empty; give a folder or a name");
  const std::string repository = repository_of(name);

  const fs::path given = path_of(name);
  std::vector<fs::path> places = {given};
  if (given.is_relative()) places.push_back(models_dir / given);
  if (!repository.empty() && repository != name) places.push_back(models_dir / repository);
  std::string tried;
  for (const fs::path& place : places) {
    // What no download can complete goes to the library as it is.
    std::error_code ignored;
    if (repository.empty() ? fs::exists(place, ignored) : is_usable(place, needed)) {
      return found(place);
    }
    // A TensorFlow checkpoint goes by the start of its files' names.
    if (fs::exists(fs::path(place).concat(".index"), ignored)) return found(place);
    tried += (tried.empty() ? "\n  tried " : ", ") + place.string();
  }
  if (repository.empty()) {
    fail(ErrorCode::bad_model, "cannot find the model '", name, "'", tried,
         "\n  give a folder, owner/name on Hugging Face, or one of gpt2, gpt2-medium, gpt2-large, "
         "gpt2-xl and distilgpt2");
  }

  if (const auto snapshot = hub::find_in_cache(repository, needed)) return found(*snapshot);
  tried += ", Hugging Face's cache in " + hub::cache_folder().string();

  if (no_download_reason.empty() && offline()) {
    no_download_reason = "HF_HUB_OFFLINE is set; unset it to download the model";
  }
  if (!no_download_reason.empty()) {
    fail(ErrorCode::bad_model, note_on_path(given), repository, " is not on this machine, and ",
         no_download_reason, tried);
  }
  try {
    hub::download(repository, models_dir / repository, needed);
  } catch (const std::runtime_error& error) {
    fail(ErrorCode::bad_model, note_on_path(given), "cannot download ", repository, ": ",
         error.what(), tried);
  }
  return found(models_dir / repository);
}

fs::path find_standard_vocabulary(const fs::path& models_dir, std::string_view no_download_reason) {
  const std::string repository(known_models.front().repository);
  say(Level::info, "the model has no vocabulary files; using GPT-2's own, from " + repository);
  return find_model(repository, models_dir, {.vocabulary = true}, no_download_reason);
}

}  // namespace cli
