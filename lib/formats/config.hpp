// The settings that come with a checkpoint, in each tool's form.
#pragma once

#include "formats/files/source.hpp"
#include "formats/weights/state_dict.hpp"
#include "model/config.hpp"

namespace gpt2::formats {

/// Fails if the folder has a config.json that is another architecture's.
void require_gpt2(const Folder& folder);

/// Reads config.json. An option that would change results is honoured, or refused by name.
model::Config read_config(const Folder& folder);
/// Reads OpenAI's hparams.json.
model::Config read_hparams(const Source& source);
model::Config nanogpt_config(const StateDict& state_dict);

}  // namespace gpt2::formats
