// Each setting of a request is defined here once, for its flag and for its key in a batch file.
#pragma once

#include "flags/setting.hpp"
#include "gpt2/request.hpp"

namespace cli {

Settings settings_of(gpt2::Request& request);
Settings settings_of(gpt2::ScoreRequest& request);
Settings settings_of(gpt2::EncodeOptions& options);

}  // namespace cli
