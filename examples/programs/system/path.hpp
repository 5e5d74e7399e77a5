#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace cli {

/// The programs' text is UTF-8. MinGW's `path` would take a plain string for Latin-1.
inline std::filesystem::path path_of(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

}  // namespace cli
