#pragma once

#include <cstdint>
#include <memory>

#include "formats/files/source.hpp"
#include "text/codec.hpp"

namespace gpt2::formats {

/// Whether it has any of a vocabulary's files, sound or not.
bool has_vocabulary(const Folder& folder);

/// Fails as `bad_model`, naming the file, where the vocabulary is missing or wrong.
std::unique_ptr<text::Codec> load_codec(const Folder& folder);

/// The most that `load_codec` holds at any moment, and so its result too.
std::uint64_t codec_memory_bound(const Folder& folder);

}  // namespace gpt2::formats
