// Regular expressions, JSON Schemas and GBNF grammars in C, under the rules at the top of gpt2.h.
// This is a library of its own: link gpt2::grammar, or beside the shared libgpt2, load
// gpt2_grammar of the same release. docs/grammars.md lists what each notation may contain.
#ifndef GPT2_GRAMMAR_H
#define GPT2_GRAMMAR_H

#include "gpt2/gpt2.h"

#ifdef __cplusplus
extern "C" {
#endif

/// A tokenizer's tokens, sorted for matching. Prepare it once to compile many grammars.
typedef struct gpt2_vocabulary gpt2_vocabulary;

gpt2_error* gpt2_prepare_vocabulary(const gpt2_tokenizer* tokenizer, gpt2_vocabulary** vocabulary);
void gpt2_free_vocabulary(gpt2_vocabulary* vocabulary);

/// Each makes a constraint for `gpt2_request.constraint`, to be freed with `gpt2_free_constraint`.
/// Compiling takes from milliseconds to seconds, so keep it out of a frame.
gpt2_error* gpt2_grammar_from_regex(const gpt2_vocabulary* vocabulary, const char* pattern,
                                    gpt2_constraint** grammar);
gpt2_error* gpt2_grammar_from_json_schema(const gpt2_vocabulary* vocabulary, const char* schema,
                                          gpt2_constraint** grammar);
gpt2_error* gpt2_grammar_from_gbnf(const gpt2_vocabulary* vocabulary, const char* rules,
                                   gpt2_constraint** grammar);

/// This memory is outside the engine's budget.
size_t gpt2_vocabulary_memory_bytes(const gpt2_vocabulary* vocabulary);
size_t gpt2_grammar_memory_bytes(const gpt2_constraint* grammar);

#ifdef __cplusplus
}
#endif

#endif
