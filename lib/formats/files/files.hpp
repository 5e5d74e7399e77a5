#pragma once

#include <filesystem>
#include <memory>

#include "formats/files/source.hpp"

namespace gpt2 {

/// The folder at `path`, or the one that holds the file at `path`.
std::unique_ptr<Folder> open_folder(const std::filesystem::path& path);

/// `path` is a folder, a file, or the prefix of a TensorFlow checkpoint's files.
Location locate(const std::filesystem::path& path);

}  // namespace gpt2
