#pragma once

#include <array>
#include <memory>
#include <utility>

#include "text/codec.hpp"
#include "text/lexicon.hpp"
#include "text/merges.hpp"

namespace gpt2::text {

inline constexpr Token no_token = -1;

/// A byte-level BPE tokenizer, as its files describe it.
struct Bpe : Lexicon {
  Bpe(Lexicon lexicon, std::size_t merge_capacity)
      : Lexicon(std::move(lexicon)), merges(merge_capacity) {}

  Merges merges;
  std::array<Token, 256> byte_tokens = {};
};

/// The added tokens must be settled. A byte that has no token gets the unknown one, or `no_token`.
void find_byte_tokens(Bpe& bpe);

/// Encoding a byte whose token is `no_token` fails as `invalid_input`.
std::unique_ptr<Codec> make_codec(Bpe bpe);

}  // namespace gpt2::text
