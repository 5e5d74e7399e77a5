// The hub names a large file by its SHA-256, and a small one by its SHA-1 as a git blob.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace cli::hub {

/// True for 40 or 64 lower-case hexadecimal digits.
bool is_hash(std::string_view text);

/// The length of `hash` tells its kind.
bool has_hash(const std::filesystem::path& file, const std::string& hash);

}  // namespace cli::hub
