#pragma once

#include <string>

namespace cli {

/// The default of `--models-dir`. An installed program runs from anywhere, so it takes the user's
/// cache. One in the checkout takes `models`.
std::string default_models_dir();

}  // namespace cli
