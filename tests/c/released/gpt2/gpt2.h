// libgpt2's C API, for C99 and for other languages. It is stable as binary. Fields mean what their
// namesakes in the C++ headers do.
//
// - Strings are UTF-8 and end in a zero byte. Flags are int32_t, with 0 for false.
// - A function that can fail returns NULL, or an error for the caller to free.
// - What a call is given is used only during that call, but for `on_log` and its `user_data`.
// - A struct that starts with `struct_size` grows only at its end. A binding may declare just its
//   leading fields, up to any blank line here, and the others keep their defaults.
// - One thread drives an engine at a time. `gpt2_cancel`, `gpt2_encode` and `gpt2_decode` work from
//   any.
#ifndef GPT2_GPT2_H
#define GPT2_GPT2_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpt2_engine gpt2_engine;
typedef int32_t gpt2_token;
typedef uint64_t gpt2_request_id;  ///< Never 0, and never used twice by one engine.

/// Of the library that is loaded, such as "0.1.0".
const char* gpt2_version(void);
/// While it stays the same, a saved seed gives the same text on every CPU.
int32_t gpt2_numerics_version(void);

// Errors

enum {
  GPT2_ERROR_INVALID_INPUT = 1,
  GPT2_ERROR_BAD_MODEL = 2,
  GPT2_ERROR_OUT_OF_MEMORY = 3,
  GPT2_ERROR_DEVICE = 4,
  GPT2_ERROR_CANCELLED = 5,
  GPT2_ERROR_BUSY = 6,
  GPT2_ERROR_INTERNAL = 7,
  GPT2_ERROR_NO_VOCABULARY = 8
};

typedef struct gpt2_error {
  int32_t code;
  const char* message;  ///< The cause and the next step, fit to show to a user.
} gpt2_error;

/// Takes NULL too.
void gpt2_free_error(gpt2_error* error);

// Opening a model

enum { GPT2_PRECISION_INT8 = 0, GPT2_PRECISION_F16 = 1, GPT2_PRECISION_F32 = 2 };
enum { GPT2_DEVICE_CPU = 0, GPT2_DEVICE_CUDA = 1, GPT2_DEVICE_AUTOMATIC = 2 };
enum { GPT2_LOG_DEBUG = 0, GPT2_LOG_INFO = 1, GPT2_LOG_WARNING = 2 };

typedef struct gpt2_options {
  size_t struct_size;
  uint64_t memory;     ///< The budget in bytes. 0 takes what the batch needs.
  int32_t batch_size;  ///< Most samples and texts in flight. The others wait their turn.
  int32_t context;     ///< 0 is the model's own limit.
  int32_t threads;     ///< The caller's included. 0 is the usable physical cores, up to 8.
  int32_t precision;

  void* user_data;  ///< For the next two, which are called on the caller's thread.
  void (*on_log)(void* user_data, int32_t level, const char* message);
  /// Gets the share of the load that is done, from 0 to 1. Returning 0 cancels the load.
  int32_t (*on_progress)(void* user_data, double done);
  const char* tokenizer;  ///< Where the vocabulary is, if not with the model.

  int32_t device;
  int32_t gpu;  ///< Which card. -1 is the usable one with the most free memory.
  int32_t cudnn;
  int32_t reserved;
} gpt2_options;

/// Sets `struct_size` and the defaults: `gpt2_init_options(&options, sizeof options)`.
void gpt2_init_options(gpt2_options* options, size_t struct_size);

/// A file that the host holds. A model is one file that `convert` wrote, under any name, or the
/// files of its folder, under theirs.
typedef struct gpt2_file {
  const char* name;
  uint64_t size;
  const void* bytes;
  /// In place of `bytes`: fills `into`, or returns 0. Calls come from any thread, one at a time.
  int32_t (*read)(void* user_data, uint64_t offset, void* into, size_t size);
  void* user_data;
} gpt2_file;

/// `options` may be NULL, for the defaults. After an error, `*engine` is NULL.
gpt2_error* gpt2_open(const char* path, const gpt2_options* options, gpt2_engine** engine);
gpt2_error* gpt2_open_files(const gpt2_file* files, size_t count, const gpt2_options* options,
                            gpt2_engine** engine);
/// Drops whatever is running. Takes NULL too.
void gpt2_close(gpt2_engine* engine);

// Requests

/// The default seed: one is chosen, and events report it.
#define GPT2_ANY_SEED UINT64_MAX

typedef struct gpt2_token_bias {
  gpt2_token token;
  float bias;
} gpt2_token_bias;

typedef struct gpt2_request {
  size_t struct_size;
  const char* prompt;
  uint64_t seed;
  int32_t max_tokens;
  float temperature;        ///< 0 is greedy.
  const char* const* stop;  ///< The text ends before the first of these.
  size_t stop_count;

  int32_t top_k;
  float top_p;
  float min_p;
  float repetition_penalty;
  int32_t no_repeat_ngram;
  int32_t min_tokens;
  int32_t samples;
  int32_t keep;
  int32_t ignore_eos;
  int32_t special_tokens;
  int32_t end_at_sentence;
  int32_t heal;
  int32_t distinct;
  int32_t logprobs;  ///< -1 is off. Else events carry `logprob`, and so many `top_logprobs`.

  const gpt2_token* tokens;  ///< In place of `prompt`.
  size_t token_count;
  const char* const* ban;
  size_t ban_count;
  const gpt2_token_bias* logit_bias;
  size_t logit_bias_count;
} gpt2_request;

typedef struct gpt2_score_request {
  size_t struct_size;
  const char* text;
  const char* context;  ///< Comes before `text`, and is not scored.
  int32_t bos;          ///< Puts `<|endoftext|>` first, so that the first token has a score.
  int32_t special_tokens;
  int32_t stride;
  int32_t words;
  int32_t word_boundary_correction;
  const gpt2_token* tokens;  ///< In place of `text`.
  size_t token_count;
} gpt2_score_request;

void gpt2_init_request(gpt2_request* request, size_t struct_size);
void gpt2_init_score_request(gpt2_score_request* request, size_t struct_size);

/// Queues a request, for the steps to work on. `id` may be NULL. After an error, `*id` is 0.
gpt2_error* gpt2_submit(gpt2_engine* engine, const gpt2_request* request, gpt2_request_id* id);
gpt2_error* gpt2_submit_score(gpt2_engine* engine, const gpt2_score_request* request,
                              gpt2_request_id* id);
/// The request's unfinished samples end with `GPT2_FINISH_CANCELLED` in the next steps.
void gpt2_cancel(gpt2_engine* engine, gpt2_request_id id);

// Steps and events

enum {
  GPT2_FINISH_NONE = 0,
  GPT2_FINISH_LENGTH = 1,
  GPT2_FINISH_EOS = 2,
  GPT2_FINISH_STOP = 3,
  GPT2_FINISH_CANCELLED = 4,
  GPT2_FINISH_ERROR = 5
};

typedef struct gpt2_token_logprob {
  gpt2_token token;
  float logprob;
} gpt2_token_logprob;

typedef struct gpt2_word {
  size_t offset;  ///< Its bytes in `gpt2_scores.text`.
  size_t size;
  size_t first_token;
  size_t tokens;
  double surprisal_bits;
} gpt2_word;

typedef struct gpt2_scores {
  size_t struct_size;
  double logprob;  ///< The sum of the natural logs, over the `scored` tokens.
  double perplexity;
  size_t scored;

  size_t token_count;  ///< The length of the next three.
  const gpt2_token* tokens;
  const float* logprobs;  ///< NaN where a token has no score.
  const int32_t* ranks;

  const char* text;
  const size_t* offsets;  ///< Token i is the bytes of `text` from offset i up to offset i + 1.
  const gpt2_word* words;
  size_t word_count;
  int32_t greedy;
  int32_t reserved;
} gpt2_scores;

typedef struct gpt2_event {
  size_t struct_size;
  gpt2_request_id request;
  const char* text;  ///< New text, in whole characters. Often empty, and never NULL.
  size_t text_size;  ///< A model can write a zero byte too.
  int32_t sample;
  int32_t finish;             ///< Not 0 on exactly one event of each sample: its last.
  const gpt2_error* error;    ///< With `GPT2_FINISH_ERROR`. It belongs to the event.
  const gpt2_scores* scores;  ///< When a score request ends with `GPT2_FINISH_LENGTH`.

  gpt2_token token;  ///< -1 if there is no new token.
  float logprob;
  const gpt2_token_logprob* top_logprobs;
  size_t top_logprob_count;

  uint64_t seed;
  size_t prompt_tokens;
  size_t truncated_tokens;
  size_t reused_tokens;
  size_t healed_tokens;
} gpt2_event;

/// Works for at most so long, even if that ends in the middle of a token. Never allocates.
void gpt2_step(gpt2_engine* engine, int64_t microseconds);
/// Works until there is an event, or nothing left to do.
void gpt2_step_until_event(gpt2_engine* engine);
/// The last step's events one by one, and then NULL. Read them all before the next step. An event,
/// with all that it points to, holds until the next call of this function or the next step.
const gpt2_event* gpt2_next_event(gpt2_engine* engine);
/// True when every request's last event has been read.
int32_t gpt2_idle(const gpt2_engine* engine);

// Tokens. As with snprintf, the last argument gets the whole result's length, however much of it
// fits `capacity`, and with a capacity of 0 the buffer may be NULL.

/// Takes any bytes. With `special_tokens` 0, `<|endoftext|>` is read as plain text.
gpt2_error* gpt2_encode(const gpt2_engine* engine, const char* text, size_t size,
                        int32_t special_tokens, gpt2_token* tokens, size_t capacity, size_t* count);
/// Gives the exact bytes, and after them a zero that `*size` does not count.
gpt2_error* gpt2_decode(const gpt2_engine* engine, const gpt2_token* tokens, size_t count,
                        char* text, size_t capacity, size_t* size);

#ifdef __cplusplus
}
#endif

#endif
