// `generate --interactive`: a person and the model take turns at one story.
#pragma once

#include "generate/story.hpp"
#include "gpt2/engine.hpp"

namespace cli {

/// Goes on with the file's story, until the person leaves. `request` has a seed and the settings
/// for every turn, and its prompt counts as the first text typed.
void write_together(gpt2::Engine& engine, gpt2::Request request, StoryFile& file);

}  // namespace cli
