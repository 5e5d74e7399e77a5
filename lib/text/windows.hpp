// Normalizers and SentencePiece take memory in proportion to their input, so a long text is given
// to them a window at a time.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"

namespace gpt2::text {

/// The longest stretch that is encoded although it has no place at which it can be cut.
inline constexpr std::size_t max_uncut_bytes = 1 << 20;

using Encoder = std::function<void(std::string_view text, std::vector<Token>& tokens)>;

/// Appends the tokens that `encode` would give for the whole text. Fails as `invalid_input` on a
/// stretch beyond the limit.
void encode_in_windows(std::string_view text, const Encoder& encode, std::vector<Token>& tokens);

}  // namespace gpt2::text
