// Safetensors, an index of shards, config.json, and the choice among a folder's files.
#include "fuzz/harness.hpp"

void gpt2::fuzz::run(std::string_view input) { open_model({folder_of(unpack(input))}); }
