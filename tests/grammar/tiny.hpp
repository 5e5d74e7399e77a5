// What the grammars' test cases share.
#pragma once

#include <memory>

#include "gpt2/grammar.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {

struct TinyVocabulary {
  ModelFolder model;
  Tokenizer tokenizer = open_tokenizer(model.path());
  grammar::Vocabulary vocabulary = *grammar::Vocabulary::prepare(tokenizer);
};

/// The generated model's 300 tokens.
inline const TinyVocabulary& tiny() {
  static const TinyVocabulary prepared;
  return prepared;
}

/// Fails the test with the message if it did not compile.
inline std::shared_ptr<const grammar::Grammar> must(const grammar::Compiled& compiled) {
  INFO(compiled.error().message);
  REQUIRE(compiled);
  return *compiled;
}

}  // namespace gpt2::test
