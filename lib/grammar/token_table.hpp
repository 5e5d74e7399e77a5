// A tokenizer as a grammar sees it: the tokens that spell text, and how to split a text into them.
#pragma once

#include <xgrammar/tokenizer_info.h>

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include "gpt2/grammar.hpp"
#include "grammar/characters.hpp"

namespace gpt2::grammar {

struct TokenTable {
  explicit TokenTable(const Tokenizer& source);

  static std::shared_ptr<const TokenTable> of(const Vocabulary& vocabulary) {
    return std::static_pointer_cast<const TokenTable>(vocabulary.table_);
  }

  /// Empty for a token that no grammar allows: one that is special, or holds a NUL.
  std::string_view spelling(Token token) const;

  /// The tokens that the model would have seen for the start of `text`, after the token `before`.
  /// If more may follow, it stops where a longer token could reach past the end of the text.
  std::vector<Token> split(std::string_view text, Token before, bool more_may_follow) const;

  std::size_t memory_bytes() const;

  Tokenizer tokenizer;
  xgrammar::TokenizerInfo info;
  Characters alphabet;  ///< What the tokens can spell.
};

/// The value, or the error as an exception.
template <class T>
T value_of(Result<T> result) {
  if (!result) throw Error(result.error());
  return *std::move(result);
}

}  // namespace gpt2::grammar
