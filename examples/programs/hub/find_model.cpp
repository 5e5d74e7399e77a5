#include "hub/find_model.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "hub/download.hpp"
#include "hub/settings.hpp"
#include "system/disk.hpp"
#include "system/process.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

/// Marks a name as the hub's, whatever the working folder holds.
constexpr std::string_view hub_prefix = "hf://";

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

/// The hub's rules, which also keep a name from leading out of a folder or a URL.
bool is_hub_word(std::string_view word) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyz0123456789_-.";
  return !word.empty() && word.front() != '.' && word.front() != '-' &&
         word.find("--") == std::string_view::npos &&
         lower_case(word).find_first_not_of(allowed) == std::string::npos;
}

/// Empty unless the name is known, or has the form owner/name.
std::string repository_of(const std::string& name) {
  for (const KnownModel& model : known_models) {
    if (!name.empty() && std::count(model.names.begin(), model.names.end(), lower_case(name)) > 0) {
      return std::string(model.repository);
    }
  }
  const std::size_t slash = name.find('/');
  const bool valid = slash != std::string::npos && is_hub_word(name.substr(0, slash)) &&
                     is_hub_word(name.substr(slash + 1));
  return valid ? name : "";
}

std::vector<fs::path> cached_repositories(const std::string& repository) {
  const std::string owner = repository.substr(0, repository.find('/'));
  const std::string name = repository.substr(owner.size() + 1);
  std::vector folders = {hub::cache_folder() / fmt::format("models--{}--{}", owner, name)};
  // The known models had no owner at first, and `from_pretrained("gpt2")` still files them so.
  if (repository_of(name) == repository)
    folders.push_back(hub::cache_folder() / ("models--" + name));
  return folders;
}

/// A dangling link counts, and so does the prefix of a TensorFlow checkpoint's files.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored)) ||
         fs::exists(fs::path(path).concat(".index"), ignored);
}

/// Why a name such as runs/my-project is a mistyped path, which the hub must not hear of. Empty if
/// nothing suggests that.
std::string why_a_path(const fs::path& name) {
  std::error_code ignored;
  if (name.has_parent_path() && fs::is_directory(name.parent_path(), ignored)) {
    return fmt::format("the folder {} has no {}", name.parent_path().string(),
                       name.filename().string());
  }
  for (const char* extension : {".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".pkl", ".json"}) {
    if (name.extension() == extension) return "there is no such file";
  }
  return "";
}

/// One search, which remembers where it has looked.
class Lookup {
 public:
  Lookup(const ModelSearch& search, Parts needed) : search_(search), needed_(needed) {}

  fs::path by_name(const std::string& name) {
    const bool on_hub = name.starts_with(hub_prefix);
    const std::string repository = repository_of(name.substr(on_hub ? hub_prefix.size() : 0));
    if (on_hub && !repository.empty()) return by_repository(repository);

    const fs::path given = path_of(name);
    std::vector<fs::path> places = {given};
    const bool anchored = given.has_root_path() || *given.begin() == "." || *given.begin() == "..";
    if (!anchored && repository != name) places.push_back(search_.models_dir / given);
    for (const fs::path& place : places) {
      // With `--models-dir .`, a download's folder has the model's name, and may be unfinished.
      if (is_download_of(repository, place)) return by_repository(repository);
      if (is_present(place)) return place;
      note(place.string());
    }
    if (!repository.empty()) return by_repository(repository, why_a_path(given));

    const std::string cause = why_a_path(given);
    fail(ErrorCode::bad_model,
         "cannot find the model '{}'{}{}{}\n  give a folder, owner/name on Hugging Face, or one of "
         "gpt2, gpt2-medium, gpt2-large, gpt2-xl and distilgpt2",
         name, cause.empty() ? "" : ": ", cause, tried_);
  }

  fs::path by_repository(const std::string& repository, const std::string& path_fault = {}) {
    fs::path folder = search_.models_dir / repository;
    std::error_code ignored;
    const bool ours = hub::DownloadRecord::exists_in(folder);
    // The user's own files are opened as they are, and no download lands among them.
    if (!ours && is_present(folder) &&
        !(fs::is_directory(folder, ignored) && fs::is_empty(folder))) {
      return folder;
    }
    note(folder.string());

    std::optional<hub::LocalCopy> copy = hub::find_download(folder, needed_);
    for (const fs::path& cached : cached_repositories(repository)) {
      if (!copy) copy = hub::find_snapshot(cached, needed_);
    }
    if (copy && copy->certain) return copy->folder;
    note("Hugging Face's cache in " + hub::cache_folder().string());

    if (!path_fault.empty() && !ours && !copy) {
      fail(ErrorCode::bad_model,
           "cannot find the model '{0}': {1}{2}\n  for the model of that name on Hugging Face, "
           "give {3}{0}",
           repository, path_fault, tried_, hub_prefix);
    }
    const std::string obstacle = download(repository, folder, copy.has_value());
    if (obstacle.empty()) return folder;
    if (!copy) fail(ErrorCode::bad_model, "{}{}", obstacle, tried_);
    say(Level::warning, "using {} as it is, though it may lack some of the tokenizer's files: {}",
        copy->folder.string(), obstacle);
    return copy->folder;
  }

 private:
  /// Returns what kept it from downloading, or nothing.
  std::string download(const std::string& repository, const fs::path& folder, bool optional) const {
    const std::string absent = optional ? "" : repository + " is not on this machine, and ";
    if (search_.dry_run) return absent + "--dry-run downloads nothing; run once without it";
    if (const std::optional<std::string> variable = hub::offline_variable()) {
      return fmt::format("{}{} is set; unset it to download the model", absent, *variable);
    }
    try {
      hub::download(repository, folder, needed_, optional);
      return "";
    } catch (const std::runtime_error& error) {
      check_interrupt();
      return fmt::format("cannot download {}: {}", repository, error.what());
    }
  }

  bool is_download_of(const std::string& repository, const fs::path& place) const {
    std::error_code ignored;
    return !repository.empty() && hub::DownloadRecord::exists_in(place) &&
           fs::equivalent(place, search_.models_dir / repository, ignored);
  }

  void note(const std::string& place) { tried_ += (tried_.empty() ? "\n  tried " : ", ") + place; }

  const ModelSearch& search_;
  Parts needed_;
  std::string tried_;
};

}  // namespace

fs::path ModelSearch::find(const std::string& name, Parts needed) const {
  fs::path path = Lookup(*this, needed).by_name(name);
  say(Level::debug, "the model is at {}", path.string());
  return path;
}

fs::path ModelSearch::find_standard_vocabulary() const {
  const std::string repository(known_models.front().repository);
  say(Level::info, "the model has no vocabulary files; using GPT-2's own, from {}", repository);
  return Lookup(*this, {.vocabulary = true}).by_repository(repository);
}

}  // namespace cli
