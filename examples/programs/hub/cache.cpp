#include "hub/cache.hpp"

#include <fstream>
#include <vector>

#include "system/environment.hpp"
#include "system/path.hpp"
#include "system/process.hpp"

namespace cli::hub {
namespace {

namespace fs = std::filesystem;

/// Hugging Face's tools expand a "~" that the shell has left.
fs::path path_from(const char* variable) {
  const std::string value = environment(variable);
  return path_of(value.starts_with("~/") ? home_folder() + value.substr(1) : value);
}

}  // namespace

fs::path cache_folder() {
  if (fs::path cache = path_from("HF_HUB_CACHE"); !cache.empty()) return cache;
  if (const fs::path home = path_from("HF_HOME"); !home.empty()) return home / "hub";
  const fs::path caches = path_from("XDG_CACHE_HOME");
  return (caches.empty() ? path_of(home_folder()) / ".cache" : caches) / "huggingface" / "hub";
}

std::optional<fs::path> find_in_cache(const std::string& repository, Parts needed) {
  const std::string owner = repository.substr(0, repository.find('/'));
  const std::string name = repository.substr(owner.size() + 1);
  std::vector<std::string> entries = {"models--" + owner + "--" + name};
  // These had no owner at first, and `from_pretrained("gpt2")` still files them so.
  if (owner == "openai-community" || owner == "distilbert") entries.push_back("models--" + name);

  for (const std::string& entry : entries) {
    std::string commit;
    std::ifstream(cache_folder() / entry / "refs" / "main") >> commit;
    fs::path snapshot = cache_folder() / entry / "snapshots" / commit;
    if (!commit.empty() && is_complete(snapshot, needed)) return snapshot;
  }
  return {};
}

}  // namespace cli::hub
