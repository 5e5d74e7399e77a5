// nanoGPT's meta.pkl: a token for each character of the training text.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "formats/files/source.hpp"
#include "text/codec.hpp"

namespace gpt2::formats {

/// Encoding a character that has no token fails as `invalid_input`.
std::unique_ptr<text::Codec> load_characters(const Source& file);

/// The most that `load_characters` holds. It reads the file, whose size tells too little.
std::uint64_t characters_memory_bound(const Source& file);

/// A converted file's form of the same: the characters in UTF-8, in the order of their tokens.
inline constexpr std::string_view character_table_name = "characters.utf8";

std::string character_table(const text::Codec& codec);
std::unique_ptr<text::Codec> load_character_table(const Source& file);
std::uint64_t character_table_memory_bound(const Source& file);

}  // namespace gpt2::formats
