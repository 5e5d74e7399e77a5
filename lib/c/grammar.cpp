// The C API of the grammar library.
#include "gpt2/grammar.h"

#include "c/boundary.hpp"
#include "gpt2/grammar.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): the name is C's.
struct gpt2_vocabulary {
  gpt2::grammar::Vocabulary vocabulary;
};

namespace {

using namespace gpt2::c;
using namespace gpt2::grammar;

gpt2_error* compile(Compiled (*from)(const Vocabulary&, std::string_view),
                    const gpt2_vocabulary* vocabulary, const char* source, std::string_view name,
                    gpt2_constraint** grammar) {
  return give(grammar, "grammar", [&] {
    const Vocabulary& prepared = required(vocabulary, "vocabulary")->vocabulary;
    return new gpt2_constraint{checked(from(prepared, required(source, name)))};
  });
}

}  // namespace

gpt2_error* gpt2_prepare_vocabulary(const gpt2_tokenizer* tokenizer, gpt2_vocabulary** vocabulary) {
  return give(vocabulary, "vocabulary", [&] {
    return new gpt2_vocabulary{
        checked(Vocabulary::prepare(required(tokenizer, "tokenizer")->tokenizer))};
  });
}

void gpt2_free_vocabulary(gpt2_vocabulary* vocabulary) { delete vocabulary; }

gpt2_error* gpt2_grammar_from_regex(const gpt2_vocabulary* vocabulary, const char* pattern,
                                    gpt2_constraint** grammar) {
  return compile(from_regex, vocabulary, pattern, "pattern", grammar);
}

gpt2_error* gpt2_grammar_from_json_schema(const gpt2_vocabulary* vocabulary, const char* schema,
                                          gpt2_constraint** grammar) {
  return compile(from_json_schema, vocabulary, schema, "schema", grammar);
}

gpt2_error* gpt2_grammar_from_gbnf(const gpt2_vocabulary* vocabulary, const char* rules,
                                   gpt2_constraint** grammar) {
  return compile(from_gbnf, vocabulary, rules, "rules", grammar);
}

size_t gpt2_vocabulary_memory_bytes(const gpt2_vocabulary* vocabulary) {
  return vocabulary != nullptr ? vocabulary->vocabulary.memory_bytes() : 0;
}

size_t gpt2_grammar_memory_bytes(const gpt2_constraint* grammar) {
  // Only this file makes C's constraints, so each is a grammar.
  return grammar != nullptr ? static_cast<const Grammar&>(*grammar->constraint).memory_bytes() : 0;
}
