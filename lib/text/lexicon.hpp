#pragma once

#include <string>

#include "text/added_tokens.hpp"
#include "text/vocabulary.hpp"

namespace gpt2::text {

/// What every kind of tokenizer has: its tokens, and the settings that transformers keeps for them.
struct Lexicon {
  Lexicon(const Vocabulary::Capacity& tokens, const AddedTokens::Capacity& added_tokens)
      : vocabulary(tokens), added(added_tokens) {}

  Vocabulary vocabulary;
  AddedTokens added;
  std::string end_of_text = "<|endoftext|>";
  std::string unknown = {};       ///< Stands in for what has no token.
  bool add_prefix_space = false;  ///< Only byte-level BPE heeds it.
  bool lower_case = false;        ///< Only SentencePiece heeds it.
};

}  // namespace gpt2::text
