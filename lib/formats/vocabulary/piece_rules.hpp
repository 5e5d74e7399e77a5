#pragma once

#include <cstdint>
#include <span>

namespace gpt2::formats {

/// Whether the table of a spiece.model's normalizer is safe to search. SentencePiece follows its
/// offsets unchecked, so a damaged one would end the host at some later prompt.
bool are_sound_rules(std::span<const std::uint8_t> table);

}  // namespace gpt2::formats
