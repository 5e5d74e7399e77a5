#pragma once

#include "formats/files/source.hpp"

namespace gpt2 {

/// Fails if the source is one of the things that a bad download leaves in a file's place: nothing,
/// a Git LFS pointer or a web page. Readers call it before they blame the format.
void refuse_impostor(const Source& source);

}  // namespace gpt2
