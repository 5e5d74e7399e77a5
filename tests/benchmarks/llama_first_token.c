// The least that a program on llama.cpp must do to show a prompt's next token. peer_llama.py builds
// it, so that Python's start is not counted against llama.cpp. It has no warm-up and frees nothing.
// usage: llama_first_token FILE.gguf PROMPT THREADS FLASH_ATTENTION
#include <llama.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { context_tokens = 1024 };

static void discard(enum ggml_log_level level, const char* text, void* data) {}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  llama_log_set(discard, NULL);
  llama_backend_init();
  struct llama_model* model = llama_model_load_from_file(argv[1], llama_model_default_params());
  if (model == NULL) return 1;

  struct llama_context_params settings = llama_context_default_params();
  settings.n_ctx = context_tokens;
  settings.n_threads = settings.n_threads_batch = atoi(argv[3]);
  settings.flash_attn_type = atoi(argv[4]);
  struct llama_context* context = llama_init_from_model(model, settings);
  if (context == NULL) return 1;

  const struct llama_vocab* vocabulary = llama_model_get_vocab(model);
  llama_token tokens[context_tokens];
  const int count =
      llama_tokenize(vocabulary, argv[2], strlen(argv[2]), tokens, context_tokens, false, true);
  if (count < 1 || llama_decode(context, llama_batch_get_one(tokens, count)) != 0) return 1;

  const llama_token next = llama_sampler_sample(llama_sampler_init_greedy(), context, -1);
  char text[256];
  const int size = llama_token_to_piece(vocabulary, next, text, sizeof text, 0, true);
  printf("%s%.*s\n", argv[2], size, text);
  return 0;
}
