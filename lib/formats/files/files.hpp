// Finds a model's files, on a disk or in the host's memory.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "formats/files/source.hpp"
#include "gpt2/model_file.hpp"

namespace gpt2 {

/// The folder at `path`, or the one that holds the file at `path`.
std::unique_ptr<Folder> open_folder(const std::filesystem::path& path);

/// `path` is a folder, a file, or the prefix of a TensorFlow checkpoint's files.
Location locate(const std::filesystem::path& path);

/// The host's files as a folder, which must not outlive them. Call it in the host's floating-point
/// mode: its callbacks will run in that.
Location locate(std::span<const ModelFile> files);

/// Fails if the source is one of the things that a bad download leaves in a file's place: nothing,
/// a Git LFS pointer or a web page. Readers call it before they blame the format.
void refuse_impostor(const Source& source);

}  // namespace gpt2
