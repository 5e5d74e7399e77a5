#pragma once

#include <memory>

#include "text/codec.hpp"
#include "text/lexicon.hpp"
#include "text/merges.hpp"

namespace gpt2::text {

/// A byte-level BPE tokenizer, as its files describe it.
struct Bpe : Lexicon {
  Merges merges;
};

/// The added tokens must be settled. Without an unknown token, encoding a byte that has no token
/// fails as `invalid_input`.
std::unique_ptr<Codec> make_codec(Bpe bpe);

}  // namespace gpt2::text
