// What a file of weights is, by its first bytes: names are often wrong.
#pragma once

#include "formats/files/source.hpp"

namespace gpt2::formats {

enum class Format { safetensors, torch, unknown };

Format format_of(const Source& source);

/// For a source of unknown format: fails, saying what it is if that can be told.
[[noreturn]] void refuse_format(const Source& source);

}  // namespace gpt2::formats
