// The C API of release 0.1.0, as a C99 program sees it. This is compiled against today's header and
// against that release's, so it may use nothing newer. The fixture has transformers' logits.
#include <math.h>

#include "checks.h"

static void controls_steer_the_text(gpt2_engine* engine) {
  const gpt2_token_bias biases[] = {{TOKEN('x'), 200}, {TOKEN('y'), 100}, {end_of_text, 300}};
  const char* const strings[] = {"q", "xx"};
  gpt2_request request = request_for("a");
  request.max_tokens = 3;
  request.logit_bias = biases;
  request.logit_bias_count = 2;
  CHECK(gives(engine, &request, "xxx"));
  CHECK(generate(engine, &request).last.finish == GPT2_FINISH_LENGTH);
  request.no_repeat_ngram = 2;
  CHECK(gives(engine, &request, "xxy"));
  request.stop = strings;
  request.stop_count = 2;
  CHECK(gives(engine, &request, ""));
  CHECK(generate(engine, &request).last.finish == GPT2_FINISH_STOP);

  request.stop_count = 0;
  request.logit_bias_count = 3;
  CHECK(generate(engine, &request).last.finish == GPT2_FINISH_EOS);
  request.min_tokens = 2;
  CHECK(gives(engine, &request, "xx"));
  request.ignore_eos = 1;
  CHECK(generate(engine, &request).last.finish == GPT2_FINISH_LENGTH);

  request = request_for("a.");
  request.max_tokens = 2;
  request.logit_bias = biases;
  request.logit_bias_count = 2;
  request.ban = strings;
  request.ban_count = 2;
  CHECK(gives(engine, &request, "xy"));
}

static void events_describe_the_prompt(gpt2_engine* engine) {
  gpt2_token tokens[100];
  gpt2_request request = request_for("<|endoftext|>");
  gpt2_event last;
  int i;
  CHECK(generate(engine, &request).last.prompt_tokens == 1);
  request.special_tokens = 0;
  CHECK(generate(engine, &request).last.prompt_tokens > 5);
  request = request_for("1 ");
  request.heal = 1;
  CHECK(generate(engine, &request).last.healed_tokens == 1);

  for (i = 0; i < 100; ++i) tokens[i] = i;
  request = request_for(NULL);
  request.tokens = tokens;
  request.token_count = 40;
  CHECK(generate(engine, &request).last.reused_tokens == 0);
  CHECK(generate(engine, &request).last.reused_tokens == 32);
  request.token_count = 100;
  last = generate(engine, &request).last;
  CHECK(last.prompt_tokens == 100 && last.truncated_tokens >= 100 - tiny_context);
}

static void the_reported_seed_replays_the_text(gpt2_engine* engine) {
  gpt2_request request;
  Completion first;
  gpt2_init_request(&request, sizeof request);
  request.ignore_eos = 1;
  first = generate(engine, &request);
  CHECK(!gives(engine, &request, first.text));
  request.seed = first.last.seed;
  CHECK(gives(engine, &request, first.text));
}

static void a_wrong_field_is_refused_by_name(gpt2_engine* engine) {
  const char* const holed[] = {"a", NULL};
  gpt2_request request;
  gpt2_options options;
  gpt2_request_id id = 1;

#define WRONG_REQUEST(change, words) \
  request = request_for("a");        \
  change;                            \
  REFUSED(gpt2_submit(engine, &request, &id), GPT2_ERROR_INVALID_INPUT, words)
  WRONG_REQUEST(request.temperature = -1, "temperature is -1");
  WRONG_REQUEST(request.top_k = -2, "top_k is -2");
  WRONG_REQUEST(request.top_p = 3, "top_p is 3");
  WRONG_REQUEST(request.min_p = 4, "min_p is 4");
  WRONG_REQUEST(request.repetition_penalty = 0, "repetition_penalty is 0");
  WRONG_REQUEST(request.keep = 500, "keep is 500");
  WRONG_REQUEST(request.logprobs = -2, "logprobs is -2");
  WRONG_REQUEST((request.samples = 17, request.distinct = 1), "distinct");
  WRONG_REQUEST(request.stop_count = 1, "`stop` is NULL");
  WRONG_REQUEST((request.ban = holed, request.ban_count = 2), "`ban` has NULL at index 1");
  WRONG_REQUEST(request.struct_size = 0, "gpt2_init_request");
  WRONG_REQUEST(request.struct_size = sizeof(size_t) + 1, "gpt2_init_request");
  WRONG_REQUEST(request.struct_size = (size_t)-8, "gpt2_init_request");
  CHECK(id == 0 && gpt2_idle(engine));

#define WRONG_OPTION(change, code, words) \
  options = default_options();            \
  change;                                 \
  REFUSED(gpt2_open(tiny_folder, &options, &engine), code, words)
  WRONG_OPTION(options.memory = 1000, GPT2_ERROR_OUT_OF_MEMORY, "try `memory = ");
  WRONG_OPTION(options.batch_size = -1, GPT2_ERROR_INVALID_INPUT, "batch_size is -1");
  WRONG_OPTION(options.context = 81, GPT2_ERROR_INVALID_INPUT, "context is 81");
  WRONG_OPTION(options.threads = -2, GPT2_ERROR_INVALID_INPUT, "threads is -2");
  WRONG_OPTION(options.precision = 4, GPT2_ERROR_INVALID_INPUT, "`precision` is 4");
  WRONG_OPTION(options.device = -1, GPT2_ERROR_INVALID_INPUT, "`device` is -1");
  WRONG_OPTION((options.device = GPT2_DEVICE_CUDA, options.gpu = 99), GPT2_ERROR_DEVICE, "");
  // Paths are UTF-8.
  WRONG_OPTION(options.tokenizer = "нет", GPT2_ERROR_BAD_MODEL, "нет");
  CHECK(engine == NULL);
}

static void null_is_refused_or_ignored(gpt2_engine* engine) {
  const gpt2_request request = request_for("a");
  size_t count;
  REFUSED(gpt2_submit(engine, NULL, NULL), GPT2_ERROR_INVALID_INPUT, "`request` must not");
  REFUSED(gpt2_submit(NULL, &request, NULL), GPT2_ERROR_INVALID_INPUT, "`engine` must not");
  REFUSED(gpt2_encode(engine, "a", 1, 1, NULL, 4, &count), GPT2_ERROR_INVALID_INPUT, "`tokens` is");
  REFUSED(gpt2_decode(engine, NULL, 0, NULL, 0, NULL), GPT2_ERROR_INVALID_INPUT, "`size` must not");
  REFUSED(gpt2_open(tiny_folder, NULL, NULL), GPT2_ERROR_INVALID_INPUT, "`engine` must not");
  REFUSED(gpt2_open(NULL, NULL, &engine), GPT2_ERROR_INVALID_INPUT, "`path` must not");

  // As a host would that goes on after its model failed to open.
  gpt2_step(engine, 1000);
  gpt2_step_until_event(engine);
  gpt2_cancel(engine, 1);
  CHECK(engine == NULL && gpt2_idle(engine) && gpt2_next_event(engine) == NULL);
  gpt2_close(engine);
  gpt2_free_error(NULL);
}

static void an_older_struct_gets_the_defaults_for_what_it_lacks(gpt2_engine* engine) {
  typedef struct {
    size_t struct_size;
    const char* prompt;
    uint64_t seed;
  } OlderRequest;
  struct {
    OlderRequest request;
    unsigned char neighbour[sizeof(gpt2_request)];
  } older, before;
  gpt2_request current = request_for("a");
  Completion expected;
  current.max_tokens = 128;
  expected = generate(engine, &current);

  memset(&older, 0xFF, sizeof older);
  before = older;
  gpt2_init_request((gpt2_request*)&older, sizeof older.request);
  CHECK(memcmp(older.neighbour, before.neighbour, sizeof older.neighbour) == 0);
  older.request.prompt = "a";
  older.request.seed = 7;
  CHECK(expected.tokens > 12 && gives(engine, (gpt2_request*)&older, expected.text));
}

static void the_library_keeps_within_the_callers_structs(gpt2_engine* engine) {
  struct {
    gpt2_options options;
    unsigned char after_options[256];
    gpt2_request request;
    unsigned char after_request[256];
    gpt2_score_request score;
    unsigned char after_score[256];
  } host;
  memset(&host, 0xFF, sizeof host);
  gpt2_init_options(&host.options, sizeof host.options);
  gpt2_init_request(&host.request, sizeof host.request);
  gpt2_init_score_request(&host.score, sizeof host.score);
  CHECK(host.after_options[0] == 0xFF && host.after_request[0] == 0xFF &&
        host.after_score[0] == 0xFF);
  host.request.max_tokens = 2;
  host.score.text = "12";
  OK(gpt2_open(tiny_folder, &host.options, &engine));
  OK(gpt2_submit(engine, &host.request, NULL));
  OK(gpt2_submit_score(engine, &host.score, NULL));
  CHECK(drain(engine).samples == 2);
  gpt2_close(engine);
}

static void a_cancel_ends_each_sample(gpt2_engine* engine) {
  gpt2_request request = request_for("a");
  gpt2_request_id id;
  Completion all;
  request.max_tokens = INT32_MAX;
  request.ignore_eos = 1;
  request.samples = 3;
  OK(gpt2_submit(engine, &request, &id));
  gpt2_step(engine, INT64_MIN);
  gpt2_step_until_event(engine);
  CHECK(gpt2_next_event(engine)->token >= 0);
  gpt2_cancel(engine, id);
  all = drain(engine);
  CHECK(all.samples == 3 && all.last.sample == 2 && all.last.finish == GPT2_FINISH_CANCELLED);
}

static void an_error_in_a_step_comes_as_an_event(gpt2_engine* engine) {
  gpt2_token_bias none[end_of_text + 1];
  gpt2_request request = request_for("a");
  const gpt2_event* event;
  int i;
  for (i = 0; i <= end_of_text; ++i) none[i] = (gpt2_token_bias){i, -INFINITY};
  request.logit_bias = none;
  request.logit_bias_count = end_of_text + 1;
  OK(gpt2_submit(engine, &request, NULL));
  gpt2_step(engine, INT64_MAX);
  CHECK(!gpt2_idle(engine));
  event = gpt2_next_event(engine);
  CHECK(event->finish == GPT2_FINISH_ERROR && event->token == -1 && gpt2_idle(engine));
  CHECK(event->error->code == GPT2_ERROR_INVALID_INPUT);
  CHECK(strstr(event->error->message, "no next token") != NULL);
}

static void scores_are_those_of_transformers(gpt2_engine* engine) {
  enum { fixture_length = 6, fixture_vocabulary = 27 };
  const gpt2_token tokens[fixture_length] = {26, 7, 4, 11, 0, 14};
  FILE* recorded = open_in(fixture_folder, "logits.txt");
  gpt2_options options = default_options();
  gpt2_score_request request;
  gpt2_request next = request_for(NULL);
  const gpt2_scores* scores;
  const gpt2_event* event;
  double logprobs[fixture_length][fixture_vocabulary], total = 0;
  int row, i;
  for (row = 0; row < fixture_length; ++row) {
    double sum = 0;
    for (i = 0; i < fixture_vocabulary; ++i) CHECK(fscanf(recorded, "%lf", &logprobs[row][i]) == 1);
    for (i = 0; i < fixture_vocabulary; ++i) sum += exp(logprobs[row][i]);
    for (i = 0; i < fixture_vocabulary; ++i) logprobs[row][i] -= log(sum);
  }
  fclose(recorded);

  options.precision = GPT2_PRECISION_F32;
  OK(gpt2_open(fixture_folder, &options, &engine));
  gpt2_init_score_request(&request, sizeof request);
  request.tokens = tokens + 1;
  request.token_count = fixture_length - 1;
  request.bos = 1;
  OK(gpt2_submit_score(engine, &request, NULL));
  gpt2_step_until_event(engine);
  scores = gpt2_next_event(engine)->scores;
  CHECK(scores->token_count == fixture_length && scores->scored == fixture_length - 1 &&
        !scores->greedy);
  CHECK(memcmp(scores->tokens, tokens, sizeof tokens) == 0 && isnan(scores->logprobs[0]));
  for (row = 1; row < fixture_length; ++row) {
    const double expected = logprobs[row - 1][tokens[row]];
    int rank = 1;
    for (i = 0; i < fixture_vocabulary; ++i) rank += logprobs[row - 1][i] > expected;
    CHECK(fabs(scores->logprobs[row] - expected) < 1e-4 && scores->ranks[row] == rank);
    total += expected;
  }
  CHECK(fabs(scores->logprob - total) < 1e-3);
  CHECK(fabs(log(scores->perplexity) + total / (fixture_length - 1)) < 1e-3);

  next.tokens = tokens;
  next.token_count = fixture_length;
  next.logprobs = 3;
  OK(gpt2_submit(engine, &next, NULL));
  gpt2_step_until_event(engine);
  event = gpt2_next_event(engine);
  CHECK(fabs(event->logprob - logprobs[fixture_length - 1][event->token]) < 1e-4);
  CHECK(event->top_logprob_count == 3);
  for (i = 0; i < 3; ++i) {
    const gpt2_token_logprob top = event->top_logprobs[i];
    CHECK(fabs(top.logprob - logprobs[fixture_length - 1][top.token]) < 1e-4);
  }
  gpt2_close(engine);
}

static void a_scored_text_has_words(gpt2_engine* engine) {
  gpt2_score_request request;
  const gpt2_scores* scores;
  gpt2_word word;
  gpt2_init_score_request(&request, sizeof request);
  request.context = "12";
  request.text = " 345";
  request.words = 1;
  OK(gpt2_submit_score(engine, &request, NULL));
  gpt2_step_until_event(engine);
  scores = gpt2_next_event(engine)->scores;
  CHECK(strcmp(scores->text, "12 345") == 0 && scores->scored == 4 && scores->offsets[6] == 6);
  word = scores->words[scores->word_count - 1];
  CHECK(word.offset == 3 && word.size == 3 && word.first_token == 2 && word.tokens == 4);
  CHECK(fabs(word.surprisal_bits + scores->logprob / log(2)) < 1e-4);
  request.stride = 500;
  REFUSED(gpt2_submit_score(engine, &request, NULL), GPT2_ERROR_INVALID_INPUT, "stride is 500");
}

static void tokens_and_text_never_overrun_their_buffers(gpt2_engine* engine) {
  const char bytes[] = {'1', '\0', (char)0xFF, '2'};
  gpt2_token tokens[4] = {-1, -1, -1, -1};
  char text[] = "......";
  size_t count;
  OK(gpt2_encode(engine, "<|endoftext|>", 13, 1, NULL, 0, &count));
  CHECK(count == 1);
  OK(gpt2_encode(engine, "<|endoftext|>", 13, 0, tokens, 1, &count));
  CHECK(count > 5 && tokens[0] == TOKEN('<') && tokens[1] == -1);

  OK(gpt2_encode(engine, bytes, 4, 1, tokens, 4, &count));
  OK(gpt2_decode(engine, tokens, 4, text, 2, &count));
  CHECK(count == 4 && memcmp(text, "1\0.", 3) == 0);
  OK(gpt2_decode(engine, tokens, 4, text, sizeof text, &count));
  CHECK(count == 4 && memcmp(text, bytes, 4) == 0 && text[4] == '\0');
  tokens[0] = end_of_text + 1;
  REFUSED(gpt2_decode(engine, tokens, 1, text, 1, &count), GPT2_ERROR_INVALID_INPUT, "token 300");
}

static void a_model_opens_from_memory_and_from_callbacks(gpt2_engine* engine) {
  const char* const names[] = {"config.json", "vocab.json", "merges.txt", "model.safetensors"};
  const gpt2_request request = request_for("a");
  const Completion expected = generate(engine, &request);
  char config[4096];
  gpt2_file files[4];
  int i;
  for (i = 0; i < 4; ++i) {
    FILE* file = open_in(tiny_folder, names[i]);
    fseek(file, 0, SEEK_END);
    files[i] = (gpt2_file){names[i], (uint64_t)ftell(file), NULL, read_file, file};
  }
  CHECK(files[0].size <= sizeof config && read_file(files[0].user_data, 0, config, files[0].size));
  files[0].bytes = config;
  REFUSED(gpt2_open_files(files, 4, NULL, &engine), GPT2_ERROR_INVALID_INPUT, "config.json");
  files[0].read = NULL;
  files[1].size += 1;
  REFUSED(gpt2_open_files(files, 4, NULL, &engine), GPT2_ERROR_BAD_MODEL, "callback failed");
  files[1].size -= 1;
  OK(gpt2_open_files(files, 4, NULL, &engine));
  for (i = 0; i < 4; ++i) fclose(files[i].user_data);
  CHECK(gives(engine, &request, expected.text));
  gpt2_close(engine);
}

typedef struct {
  double done, limit;
  int warnings;
} Host;

static void on_log(void* host, int32_t level, const char* message) {
  ((Host*)host)->warnings += level == GPT2_LOG_WARNING && strstr(message, "space") != NULL;
}

static int32_t on_progress(void* host, double done) {
  ((Host*)host)->done = done;
  return done <= ((Host*)host)->limit;
}

static void callbacks_get_their_user_data(gpt2_engine* engine) {
  const gpt2_request request = request_for("a trailing ");
  Host host = {0, -1, 0};
  gpt2_options options = default_options();
  options.user_data = &host;
  options.on_log = on_log;
  options.on_progress = on_progress;
  REFUSED(gpt2_open(tiny_folder, &options, &engine), GPT2_ERROR_CANCELLED, "cancelled");
  host.limit = 1;
  OK(gpt2_open(tiny_folder, &options, &engine));
  options = default_options();
  OK(gpt2_submit(engine, &request, NULL));
  CHECK(host.done == 1 && host.warnings == 1);
  gpt2_close(engine);
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  tiny_folder = argv[1];
  fixture_folder = argv[2];
  CHECK(strcmp(gpt2_version(), GPT2_PROJECT_VERSION) == 0);
  RUN(controls_steer_the_text);
  RUN(events_describe_the_prompt);
  RUN(the_reported_seed_replays_the_text);
  RUN(a_wrong_field_is_refused_by_name);
  RUN(null_is_refused_or_ignored);
  RUN(an_older_struct_gets_the_defaults_for_what_it_lacks);
  RUN(the_library_keeps_within_the_callers_structs);
  RUN(a_cancel_ends_each_sample);
  RUN(an_error_in_a_step_comes_as_an_event);
  RUN(scores_are_those_of_transformers);
  RUN(a_scored_text_has_words);
  RUN(tokens_and_text_never_overrun_their_buffers);
  RUN(a_model_opens_from_memory_and_from_callbacks);
  RUN(callbacks_get_their_user_data);
  return 0;
}
