#include "hub/settings.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>
#include <initializer_list>

#include "system/disk.hpp"
#include "system/process.hpp"
#include "terminal/format.hpp"

namespace cli::hub {
namespace {

namespace fs = std::filesystem;

/// The first of these variables that has a value, or else the last. Older names come later.
const char* first_set(std::initializer_list<const char*> variables) {
  return *std::find_if(variables.begin(), variables.end() - 1,
                       [](const char* variable) { return !environment(variable).empty(); });
}

bool is_switched_on(const char* variable) {
  const std::string value = lower_case(environment(variable));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

/// Replaces $NAME and ${NAME}, where that variable is set.
std::string expand_variables(std::string text) {
  constexpr const char* letters = "abcdefghijklmnopqrstuvwxyz0123456789_";
  for (std::size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const bool braces = text[at + 1] == '{';
    const std::size_t first = at + (braces ? 2 : 1);
    const std::size_t end =
        std::min(lower_case(text).find_first_not_of(letters, first), text.size());
    const std::string value = environment(text.substr(first, end - first).c_str());
    if (value.empty() || (braces && text[end] != '}')) {
      ++at;
      continue;
    }
    text.replace(at, end + (braces ? 1 : 0) - at, value);
    at += value.size();
  }
  return text;
}

/// A value from a Dockerfile or an .env file has not been through a shell, so it is expanded here.
fs::path path_in(const char* variable, const fs::path& otherwise) {
  std::string value = environment(variable);
  if (value == "~" || value.starts_with("~/")) value.replace(0, 1, home_folder());
  return value.empty() ? otherwise : path_of(expand_variables(value));
}

fs::path hub_home() {
  return path_in("HF_HOME",
                 path_in("XDG_CACHE_HOME", path_of(home_folder()) / ".cache") / "huggingface");
}

std::chrono::seconds seconds_in(const char* variable, int otherwise) {
  const std::string value = environment(variable);
  int seconds = 0;
  std::from_chars(value.data(), value.data() + value.size(), seconds);
  return std::chrono::seconds(seconds > 0 ? seconds : otherwise);
}

std::string without_line_ends(std::string text) {
  std::erase_if(text, [](char letter) { return letter == '\r' || letter == '\n'; });
  return std::string(trimmed(text));
}

}  // namespace

std::string endpoint() {
  std::string url(trimmed(environment("HF_ENDPOINT")));
  while (url.ends_with('/')) url.pop_back();
  return url.empty() ? "https://huggingface.co" : url;
}

bool implicit_token_is_disabled() { return is_switched_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"); }

AccessToken access_token() {
  // For huggingface_hub, every token that is not an argument of the call is implicit.
  if (implicit_token_is_disabled()) return {};
  const char* variable = first_set({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  if (std::string secret = without_line_ends(environment(variable)); !secret.empty()) {
    return {secret, variable};
  }
  const fs::path file = path_in("HF_TOKEN_PATH", hub_home() / "token");
  std::string secret;
  std::ifstream(file) >> secret;
  return {secret, file.string()};
}

std::optional<std::string> offline_variable() {
  const char* variable = first_set({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  if (is_switched_on(variable)) return variable;
  return {};
}

fs::path cache_folder() {
  return path_in(first_set({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}), hub_home() / "hub");
}

std::chrono::seconds lookup_timeout() { return seconds_in("HF_HUB_ETAG_TIMEOUT", 10); }
std::chrono::seconds download_timeout() { return seconds_in("HF_HUB_DOWNLOAD_TIMEOUT", 30); }

bool progress_bars_are_disabled() { return is_switched_on("HF_HUB_DISABLE_PROGRESS_BARS"); }

}  // namespace cli::hub
