#pragma once

#include <span>

#include "formats/files/source.hpp"
#include "gpt2/model_file.hpp"

namespace gpt2 {

/// The host's files as a folder, which must not outlive them. Call it in the host's floating-point
/// mode: its callbacks will run in that.
Location locate(std::span<const ModelFile> files);

}  // namespace gpt2
