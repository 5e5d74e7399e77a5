// Alone in its file, because it is compiled again for the installed programs.
#include <filesystem>

#include "hub/find_model.hpp"
#include "system/disk.hpp"
#include "system/process.hpp"

namespace cli {
namespace {

#ifdef GPT2_INSTALLED
constexpr bool installed = true;
#else
constexpr bool installed = false;
#endif

/// Empty for a user without a home.
std::filesystem::path user_cache() {
  for (const char* variable : {"XDG_CACHE_HOME", "LOCALAPPDATA"}) {
    if (std::filesystem::path cache = path_of(environment(variable)); cache.is_absolute())
      return cache;
  }
  const std::filesystem::path home = path_of(environment("HOME"));
  return home.empty() ? home : home / ".cache";
}

}  // namespace

std::string default_models_dir() {
  const std::filesystem::path cache = installed ? user_cache() : "";
  return cache.empty() ? "models" : (cache / "libgpt2" / "models").string();
}

}  // namespace cli
