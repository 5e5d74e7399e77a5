#pragma once

#include <memory>
#include <string>

#include "text/added_tokens.hpp"
#include "text/codec.hpp"
#include "text/merges.hpp"
#include "text/vocabulary.hpp"

namespace gpt2::text {

/// A byte-level BPE tokenizer, as its files describe it.
struct Bpe {
  Vocabulary vocabulary;
  Merges merges;
  AddedTokens added;
  bool add_prefix_space = false;
  std::string end_of_text = "<|endoftext|>";
  std::string unknown = {};  ///< Stands in for each byte that has no token.
};

/// The added tokens must be settled. Without an unknown token, encoding a byte that has no token
/// fails as `invalid_input`.
std::unique_ptr<Codec> make_codec(Bpe bpe);

}  // namespace gpt2::text
