// The files that peft writes for an adapter.
#pragma once

#include <optional>
#include <string>

#include "formats/files/source.hpp"

namespace gpt2::formats {

/// The `base_model_name_or_path` of an adapter that has no base beside it.
std::optional<std::string> base_asked_for(const Location& location);

}  // namespace gpt2::formats
