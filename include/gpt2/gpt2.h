// libgpt2's C API, for C99 and for other languages. It is stable as binary. Fields mean what their
// namesakes in the C++ headers do.
//
// - Strings are UTF-8 and end in a zero byte. Flags are int32_t, with 0 for false.
// - A function that can fail returns NULL, or an error for the caller to free. After an error, the
//   handle or count that it was to give is NULL or 0.
// - A NULL handle is refused by functions that can fail, and is empty to the others.
// - What a call is given is used only during that call, except `on_log`, `on_logits` and their
//   `user_data`. No callback may throw or jump out.
// - A struct that starts with `struct_size` grows only at its end. A binding may declare just its
//   leading fields, up to any blank line here, and the others keep their defaults. Other structs
//   never change.
// - One thread drives an engine at a time. `gpt2_cancel`, `gpt2_encode` and `gpt2_decode` work from
//   any. Models, tokenizers and constraints are immutable, so any threads can share them.
// - Handles may be closed in any order, since each keeps alive what it needs.
#ifndef GPT2_GPT2_H
#define GPT2_GPT2_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpt2_engine gpt2_engine;
typedef struct gpt2_model gpt2_model;
typedef struct gpt2_tokenizer gpt2_tokenizer;
typedef struct gpt2_constraint gpt2_constraint;  ///< gpt2/grammar.h makes them.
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
  GPT2_ERROR_NO_VOCABULARY = 8,
  GPT2_ERROR_NO_BASE = 9
};

typedef struct gpt2_error {
  int32_t code;
  const char* message;  ///< The cause and the next step, fit to show to a user.
} gpt2_error;

void gpt2_free_error(gpt2_error* error);

// Opening a model

enum {
  GPT2_PRECISION_INT8 = 0,
  GPT2_PRECISION_F16 = 1,
  GPT2_PRECISION_F32 = 2,
  GPT2_PRECISION_AUTOMATIC = 3
};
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

  int32_t cache_tokens;
  int32_t draft;
  int32_t reserved2;
  const char* base;  ///< A LoRA adapter's base, if not the one that it names.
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

/// An engine with a model of its own. `options` may be NULL, for the defaults, here and below.
gpt2_error* gpt2_open(const char* path, const gpt2_options* options, gpt2_engine** engine);
gpt2_error* gpt2_open_files(const gpt2_file* files, size_t count, const gpt2_options* options,
                            gpt2_engine** engine);
/// Drops whatever is running, with no more events. It may be called inside the engine's callback.
void gpt2_close(gpt2_engine* engine);

/// Weights and a tokenizer that any number of engines can share. `memory` bounds the model alone.
gpt2_error* gpt2_open_model(const char* path, const gpt2_options* options, gpt2_model** model);
gpt2_error* gpt2_open_model_files(const gpt2_file* files, size_t count, const gpt2_options* options,
                                  gpt2_model** model);
/// An engine on a shared model. `memory` bounds what the engine adds.
gpt2_error* gpt2_open_on_model(const gpt2_model* model, const gpt2_options* options,
                               gpt2_engine** engine);
void gpt2_close_model(gpt2_model* model);

// Memory and chosen settings

typedef struct gpt2_model_shape {
  int32_t layers;
  int32_t heads;
  int32_t width;
  int32_t inner_width;
  int32_t vocabulary;
  int32_t positions;
} gpt2_model_shape;

typedef struct gpt2_plan {
  size_t struct_size;
  const char* refusal;  ///< Empty if it fits. Else the numbers, and settings that would fit.
  const char* device;   ///< For people: "cpu (avx2)".
  int32_t fits;
  int32_t batch_size;
  int32_t context;
  int32_t threads;
  int32_t precision;
  int32_t cache_tokens;
  int32_t draft;
  gpt2_model_shape model;

  uint64_t total_bytes;  ///< The sum of the next four.
  uint64_t weights_bytes;
  uint64_t kv_bytes;
  uint64_t scratch_bytes;
  uint64_t other_bytes;
  uint64_t minimum_bytes;
  uint64_t free_bytes;
  uint64_t host_bytes;
  uint64_t driver_bytes;
  uint64_t queue_bytes;
} gpt2_plan;

/// Each tells what the `gpt2_open` function with the same arguments would take, and reads no
/// weights. A model that does not fit is no error: `fits` is 0.
gpt2_error* gpt2_plan_engine(const char* path, const gpt2_options* options, gpt2_plan** plan);
gpt2_error* gpt2_plan_engine_files(const gpt2_file* files, size_t count,
                                   const gpt2_options* options, gpt2_plan** plan);
gpt2_error* gpt2_plan_model(const char* path, const gpt2_options* options, gpt2_plan** plan);
gpt2_error* gpt2_plan_model_files(const gpt2_file* files, size_t count, const gpt2_options* options,
                                  gpt2_plan** plan);
gpt2_error* gpt2_plan_on_model(const gpt2_model* model, const gpt2_options* options,
                               gpt2_plan** plan);
/// What an open engine or model took, and the settings that were chosen.
gpt2_error* gpt2_plan_of_engine(const gpt2_engine* engine, gpt2_plan** plan);
gpt2_error* gpt2_plan_of_model(const gpt2_model* model, gpt2_plan** plan);
void gpt2_free_plan(gpt2_plan* plan);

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

  int32_t first_sample;
  int32_t priority;  ///< Higher goes first.
  int32_t end_at_word;
  const char* const* choices;  ///< The text is exactly one of these.
  size_t choice_count;
  const gpt2_token* resume;  ///< The tokens that this same request has already given.
  size_t resume_count;
  const gpt2_constraint* constraint;  ///< The text fits this rule.
  void* user_data;                    ///< For `on_logits`. Each event gives it back.
  /// May change the logits before each token. Returning 0 ends the sample with an error.
  int32_t (*on_logits)(void* user_data, const gpt2_token* in_view, size_t token_count,
                       float* logits, size_t logit_count);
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

  void* user_data;  ///< For `on_logits`. The event gives it back.
  /// Gets the logits that follow each token. Returning 0 ends the request with an error.
  int32_t (*on_logits)(void* user_data, size_t position, const float* logits, size_t logit_count);
  int32_t priority;
  int32_t entropy;
  int32_t skip_logprobs;  ///< For hidden states alone: C++'s `logprobs = false`.
  int32_t split_punctuation;
  const int32_t* hidden_layers;  ///< 0 is the embedding, and -1 the last layer.
  size_t hidden_layer_count;
  const char* const* word_list;  ///< In place of `text`.
  size_t word_list_count;
  const char* word_separator;  ///< NULL is a space.
} gpt2_score_request;

void gpt2_init_request(gpt2_request* request, size_t struct_size);
void gpt2_init_score_request(gpt2_score_request* request, size_t struct_size);

/// Queues a request, for the steps to work on. `id` may be NULL.
gpt2_error* gpt2_submit(gpt2_engine* engine, const gpt2_request* request, gpt2_request_id* id);
gpt2_error* gpt2_submit_score(gpt2_engine* engine, const gpt2_score_request* request,
                              gpt2_request_id* id);
/// The request's unfinished samples end with `GPT2_FINISH_CANCELLED` in the next steps.
void gpt2_cancel(gpt2_engine* engine, gpt2_request_id id);

/// Requests that use the constraint keep it alive.
void gpt2_free_constraint(gpt2_constraint* constraint);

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

  const float* entropies;      ///< One for each token, or NULL without `entropy`.
  const size_t* list_indices;  ///< One for each word, or NULL without `word_list`.
  /// For each of the request's `hidden_layers`, `token_count` rows of `hidden_width` values.
  const float* const* hidden;
  size_t hidden_layer_count;
  size_t hidden_width;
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

  void* user_data;  ///< The request's.
  int32_t last;     ///< The whole request's last event. The library is done with `user_data`.
  int32_t choice;   ///< On a sample's last event, which of the `choices` was drawn. Else -1.
  const float* choice_logprobs;
  size_t choice_count;
} gpt2_event;

/// Works for at most so long, even if that ends in the middle of a token. Never allocates.
/// Inside a callback of the same engine it does nothing, and neither does the next function.
void gpt2_step(gpt2_engine* engine, int64_t microseconds);
/// Works until there is an event, or nothing left to do.
void gpt2_step_until_event(gpt2_engine* engine);
/// The last step's events one by one, and then NULL. The next step drops those that are unread. An
/// event, with all that it points to, holds until the next call of this function or the next step.
const gpt2_event* gpt2_next_event(gpt2_engine* engine);
/// True when every request's last event has been read.
int32_t gpt2_idle(const gpt2_engine* engine);

typedef struct gpt2_stage_time {
  char stage[56];  ///< For people. The stages may change between releases.
  int64_t nanoseconds;
} gpt2_stage_time;

/// The time in each stage of the model, over all steps so far. Fills at most `capacity` of them,
/// and returns how many there are: none on a GPU.
size_t gpt2_profile(const gpt2_engine* engine, gpt2_stage_time* stages, size_t capacity);

// Tokens. As with snprintf, the last argument gets the whole result's length, however much of it
// fits `capacity`, and with a capacity of 0 the buffer may be NULL.

/// Takes any bytes. With `special_tokens` 0, `<|endoftext|>` is read as plain text.
gpt2_error* gpt2_encode(const gpt2_engine* engine, const char* text, size_t size,
                        int32_t special_tokens, gpt2_token* tokens, size_t capacity, size_t* count);
/// Gives the exact bytes, and after them a zero that `*size` does not count.
gpt2_error* gpt2_decode(const gpt2_engine* engine, const gpt2_token* tokens, size_t count,
                        char* text, size_t capacity, size_t* size);

/// A tokenizer on its own, which needs no weights.
gpt2_error* gpt2_open_tokenizer(const char* path, gpt2_tokenizer** tokenizer);
/// For a LoRA adapter, which may take its vocabulary from its `base`. NULL is the one it names.
gpt2_error* gpt2_open_adapter_tokenizer(const char* path, const char* base,
                                        gpt2_tokenizer** tokenizer);
gpt2_error* gpt2_open_tokenizer_files(const gpt2_file* files, size_t count,
                                      gpt2_tokenizer** tokenizer);
/// Each gives a new handle, to be closed, on the vocabulary that is already in memory.
gpt2_error* gpt2_tokenizer_of_engine(const gpt2_engine* engine, gpt2_tokenizer** tokenizer);
gpt2_error* gpt2_tokenizer_of_model(const gpt2_model* model, gpt2_tokenizer** tokenizer);
void gpt2_close_tokenizer(gpt2_tokenizer* tokenizer);

/// With `whole_text` 0, it leaves out what some tokenizers put around a text, such as [CLS].
gpt2_error* gpt2_tokenizer_encode(const gpt2_tokenizer* tokenizer, const char* text, size_t size,
                                  int32_t special_tokens, int32_t whole_text, gpt2_token* tokens,
                                  size_t capacity, size_t* count);
gpt2_error* gpt2_tokenizer_decode(const gpt2_tokenizer* tokenizer, const gpt2_token* tokens,
                                  size_t count, char* text, size_t capacity, size_t* size);
/// One more than the highest token.
int32_t gpt2_tokenizer_size(const gpt2_tokenizer* tokenizer);
/// -1 if it has none.
gpt2_token gpt2_tokenizer_start_token(const gpt2_tokenizer* tokenizer);
/// These two point into the tokenizer. A token's bytes do not end in a zero.
const gpt2_token* gpt2_tokenizer_end_tokens(const gpt2_tokenizer* tokenizer, size_t* count);
const char* gpt2_tokenizer_bytes(const gpt2_tokenizer* tokenizer, gpt2_token token, size_t* size);

// Converting

/// Writes a model as one file. `size` gets the file's size, and may be NULL.
gpt2_error* gpt2_convert(const char* path, const char* output, const gpt2_options* options,
                         uint64_t* size);
/// What a converted file holds, or -1 for any other model.
gpt2_error* gpt2_converted_precision(const char* path, int32_t* precision);
/// The base model that a LoRA adapter asks for, or an empty text. The buffer works as for tokens.
gpt2_error* gpt2_adapter_base(const char* path, char* base, size_t capacity, size_t* size);

// What this machine can run. A number that is unknown is -1, and such a string is empty.

typedef struct gpt2_verdict {
  int32_t usable;
  const char* reason;  ///< A stable word, which is "ok" where it is usable.
  const char* message;
  const char* fix;
} gpt2_verdict;

typedef struct gpt2_library {
  const char* version;
  const char* file;
  gpt2_verdict verdict;
} gpt2_library;

typedef struct gpt2_process {
  int64_t id;
  int64_t bytes;
  const char* name;
} gpt2_process;

typedef struct gpt2_gpu {
  int32_t index;  ///< For `gpt2_options.gpu`.
  int32_t smi_index;
  int32_t capability;  ///< 75 is sm_75.
  int64_t total_bytes;
  int64_t free_bytes;
  const char* name;
  const char* uuid;
  const gpt2_process* users;
  size_t user_count;
  gpt2_verdict verdict;
} gpt2_gpu;

typedef struct gpt2_diagnosis {
  size_t struct_size;
  gpt2_verdict cpu;
  const char* isa;
  uint64_t free_bytes;
  int32_t cores;
  int32_t gpu;  ///< The card that `GPT2_DEVICE_CUDA` would take.
  gpt2_verdict cuda;
  gpt2_library driver;
  gpt2_library runtime;
  gpt2_library cublas;
  gpt2_library cudnn;
  gpt2_library nvml;
  const gpt2_gpu* gpus;
  size_t gpu_count;
} gpt2_diagnosis;

/// Examines the machine for an engine with this `gpt2_options.gpu`. It starts CUDA.
gpt2_error* gpt2_diagnose(int32_t gpu, gpt2_diagnosis** diagnosis);
void gpt2_free_diagnosis(gpt2_diagnosis* diagnosis);

#ifdef __cplusplus
}
#endif

#endif
