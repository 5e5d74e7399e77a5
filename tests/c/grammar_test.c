// Grammars from C, through both shared libraries. The fixture is a model with another vocabulary.
#include "gpt2/grammar.h"

#include "checks.h"

static gpt2_vocabulary* vocabulary_of(const char* folder) {
  gpt2_tokenizer* tokenizer;
  gpt2_vocabulary* vocabulary;
  OK(gpt2_open_tokenizer(folder, &tokenizer));
  OK(gpt2_prepare_vocabulary(tokenizer, &vocabulary));
  gpt2_close_tokenizer(tokenizer);
  return vocabulary;
}

/// Frees the grammar while its request waits.
static Completion generate_under(gpt2_engine* engine, gpt2_constraint* grammar) {
  gpt2_request request = request_for("a");
  request.max_tokens = 40;
  request.constraint = grammar;
  CHECK(gpt2_grammar_memory_bytes(grammar) > 0);
  OK(gpt2_submit(engine, &request, NULL));
  gpt2_free_constraint(grammar);
  return drain(engine);
}

static void a_text_fits_its_grammar(gpt2_engine* engine) {
  gpt2_vocabulary* vocabulary = vocabulary_of(tiny_folder);
  gpt2_constraint *regex, *schema, *gbnf;
  Completion all;
  OK(gpt2_grammar_from_regex(vocabulary, "[0-9]{4}é", &regex));
  OK(gpt2_grammar_from_json_schema(vocabulary, "{\"const\": [1, true]}", &schema));
  OK(gpt2_grammar_from_gbnf(vocabulary, "root ::= \"yes\" | \"no\"", &gbnf));
  CHECK(gpt2_vocabulary_memory_bytes(vocabulary) > 0);
  gpt2_free_vocabulary(vocabulary);

  all = generate_under(engine, regex);
  CHECK(strspn(all.text, "0123456789") == 4 && strcmp(all.text + 4, "é") == 0);
  all = generate_under(engine, schema);
  CHECK(strcmp(all.text, "[1, true]") == 0);
  all = generate_under(engine, gbnf);
  CHECK(strcmp(all.text, "yes") == 0 || strcmp(all.text, "no") == 0);
}

static void what_cannot_be_enforced_is_refused(gpt2_engine* engine) {
  const int wrong = GPT2_ERROR_INVALID_INPUT;
  gpt2_vocabulary* vocabulary = vocabulary_of(fixture_folder);
  gpt2_request request = request_for("a");
  gpt2_constraint* grammar;
  OK(gpt2_grammar_from_regex(vocabulary, "a", &grammar));
  request.constraint = grammar;
  REFUSED(gpt2_submit(engine, &request, NULL), wrong, "another vocabulary");
  gpt2_free_constraint(grammar);

  REFUSED(gpt2_grammar_from_regex(vocabulary, "a(?=b)", &grammar), wrong, "look");
  REFUSED(gpt2_grammar_from_gbnf(vocabulary, NULL, &grammar), wrong, "`rules`");
  REFUSED(gpt2_grammar_from_json_schema(NULL, "{}", &grammar), wrong, "`vocabulary`");
  gpt2_free_vocabulary(vocabulary);
  REFUSED(gpt2_prepare_vocabulary(NULL, &vocabulary), wrong, "`tokenizer`");
  CHECK(gpt2_grammar_memory_bytes(grammar) == 0 && gpt2_vocabulary_memory_bytes(vocabulary) == 0);
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  tiny_folder = argv[1];
  fixture_folder = argv[2];
  RUN(a_text_fits_its_grammar);
  RUN(what_cannot_be_enforced_is_refused);
  return 0;
}
