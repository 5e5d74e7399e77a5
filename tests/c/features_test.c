// What the C API has beyond release 0.1.0. The fixture is the folder of all checkpoint fixtures.
#include <math.h>

#include "checks.h"

static void a_newer_struct_works_until_it_sets_what_the_library_lacks(gpt2_engine* engine) {
  struct {
    gpt2_request request;
    uint64_t added;
  } newer;
  newer.added = 1;
  gpt2_init_request(&newer.request, sizeof newer);
  CHECK(generate(engine, &newer.request).samples == 1);
  newer.added = 1;
  REFUSED(gpt2_submit(engine, &newer.request, NULL), GPT2_ERROR_INVALID_INPUT, gpt2_version());
}

static void engines_share_a_model_and_outlive_its_handle(gpt2_engine* engine) {
  const gpt2_request request = request_for("a");
  const Completion expected = generate(engine, &request);
  gpt2_options options = default_options();
  gpt2_engine *first, *second;
  gpt2_model* model;
  OK(gpt2_open_model(tiny_folder, NULL, &model));
  OK(gpt2_open_on_model(model, NULL, &first));
  options.precision = GPT2_PRECISION_F32;
  REFUSED(gpt2_open_on_model(model, &options, &second), GPT2_ERROR_INVALID_INPUT, "precision");
  OK(gpt2_open_on_model(model, NULL, &second));
  gpt2_close_model(model);
  CHECK(gives(first, &request, expected.text));
  gpt2_close(first);
  CHECK(gives(second, &request, expected.text));
  gpt2_close(second);
}

static void check_and_free(gpt2_plan* planned, gpt2_plan* taken) {
  CHECK(planned->fits && planned->refusal[0] == '\0' && strstr(taken->device, "cpu") != NULL);
  CHECK(planned->total_bytes == taken->total_bytes && planned->kv_bytes == taken->kv_bytes);
  CHECK(taken->total_bytes ==
        taken->weights_bytes + taken->kv_bytes + taken->scratch_bytes + taken->other_bytes);
  gpt2_free_plan(planned);
  gpt2_free_plan(taken);
}

static void each_plan_is_what_opening_takes(gpt2_engine* engine) {
  gpt2_options options = default_options();
  gpt2_plan *planned, *taken;
  gpt2_model* model;
  OK(gpt2_plan_engine(tiny_folder, NULL, &planned));
  OK(gpt2_plan_of_engine(engine, &taken));
  CHECK(taken->model.vocabulary == end_of_text + 1 && taken->model.positions == tiny_context);
  CHECK(taken->precision == GPT2_PRECISION_INT8 && taken->draft && taken->queue_bytes > 0);
  check_and_free(planned, taken);

  OK(gpt2_plan_model(tiny_folder, NULL, &planned));
  OK(gpt2_open_model(tiny_folder, NULL, &model));
  OK(gpt2_plan_of_model(model, &taken));
  CHECK(taken->weights_bytes > 0 && taken->kv_bytes == 0);
  check_and_free(planned, taken);

  options.batch_size = 3;
  options.context = 48;
  options.threads = 2;
  options.cache_tokens = 64;
  options.draft = 0;
  OK(gpt2_plan_on_model(model, &options, &planned));
  OK(gpt2_open_on_model(model, &options, &engine));
  OK(gpt2_plan_of_engine(engine, &taken));
  gpt2_close(engine);
  gpt2_close_model(model);
  CHECK(taken->batch_size == 3 && taken->context == 48 && taken->threads == 2);
  CHECK(taken->cache_tokens == 64 && !taken->draft && taken->weights_bytes == 0);
  check_and_free(planned, taken);

  options.memory = 1000;
  OK(gpt2_plan_engine(tiny_folder, &options, &planned));
  CHECK(!planned->fits && strstr(planned->refusal, "`memory") && planned->minimum_bytes > 1000);
  gpt2_free_plan(planned);
}

static void a_converted_file_serves_every_function_that_takes_files(gpt2_engine* engine) {
  const gpt2_request request = request_for("a");
  const Completion expected = generate(engine, &request);
  gpt2_file file = {"any name", 0, NULL, read_file, NULL};
  gpt2_plan *planned, *taken;
  gpt2_tokenizer* tokenizer;
  gpt2_model* model;
  int32_t precision;
  OK(gpt2_convert(tiny_folder, "converted", NULL, &file.size));
  OK(gpt2_converted_precision("converted", &precision));
  CHECK(precision == GPT2_PRECISION_INT8);
  OK(gpt2_converted_precision(tiny_folder, &precision));
  CHECK(precision == -1);

  file.user_data = open_in(".", "converted");
  OK(gpt2_open_model_files(&file, 1, NULL, &model));
  OK(gpt2_plan_model_files(&file, 1, NULL, &planned));
  OK(gpt2_plan_of_model(model, &taken));
  check_and_free(planned, taken);
  OK(gpt2_plan_engine_files(&file, 1, NULL, &planned));
  CHECK(planned->weights_bytes > 0 && planned->kv_bytes > 0);
  OK(gpt2_open_tokenizer_files(&file, 1, &tokenizer));
  CHECK(gpt2_tokenizer_size(tokenizer) == end_of_text + 1);
  CHECK(fclose(file.user_data) == 0 && remove("converted") == 0);

  OK(gpt2_open_on_model(model, NULL, &engine));
  CHECK(gives(engine, &request, expected.text));
  gpt2_free_plan(planned);
  gpt2_close_tokenizer(tokenizer);
  gpt2_close_model(model);
  gpt2_close(engine);
}

static void an_adapter_names_its_base_and_takes_another(gpt2_engine* engine) {
  gpt2_options options = default_options();
  gpt2_tokenizer* tokenizer;
  char adapter[4096], base[4096];
  size_t size;
  OK(gpt2_adapter_base(tiny_folder, base, sizeof base, &size));
  CHECK(size == 0 && base[0] == '\0');
  snprintf(adapter, sizeof adapter, "%s/peft/plain", fixture_folder);
  OK(gpt2_adapter_base(adapter, base, sizeof base, &size));
  CHECK(size == strlen(base) && strcmp(base, "someone/tiny-gpt2") == 0);

  REFUSED(gpt2_open(adapter, NULL, &engine), GPT2_ERROR_NO_BASE, "`base`");
  snprintf(base, sizeof base, "%s/safetensors_f16", fixture_folder);
  options.base = base;
  OK(gpt2_open(adapter, &options, &engine));
  gpt2_close(engine);
  options.base = "нет";
  REFUSED(gpt2_open(adapter, &options, &engine), GPT2_ERROR_BAD_MODEL, "нет");

  REFUSED(gpt2_open_tokenizer(adapter, &tokenizer), GPT2_ERROR_NO_BASE, "`base`");
  OK(gpt2_open_adapter_tokenizer(adapter, tiny_folder, &tokenizer));
  CHECK(gpt2_tokenizer_size(tokenizer) == end_of_text + 1);
  gpt2_close_tokenizer(tokenizer);
}

static void a_tokenizer_stands_alone(gpt2_engine* engine) {
  gpt2_tokenizer* tokenizers[3];
  gpt2_model* model;
  int i;
  OK(gpt2_open_tokenizer(tiny_folder, &tokenizers[0]));
  OK(gpt2_tokenizer_of_engine(engine, &tokenizers[1]));
  OK(gpt2_open_model(tiny_folder, NULL, &model));
  OK(gpt2_tokenizer_of_model(model, &tokenizers[2]));
  gpt2_close_model(model);
  for (i = 0; i < 3; ++i) {
    gpt2_tokenizer* tokenizer = tokenizers[i];
    gpt2_token tokens[2];
    char text[3];
    size_t count;
    CHECK(gpt2_tokenizer_size(tokenizer) == end_of_text + 1);
    CHECK(gpt2_tokenizer_start_token(tokenizer) == end_of_text);
    CHECK(*gpt2_tokenizer_end_tokens(tokenizer, &count) == end_of_text && count == 1);
    CHECK(*gpt2_tokenizer_bytes(tokenizer, TOKEN('x'), &count) == 'x' && count == 1);
    CHECK(gpt2_tokenizer_bytes(tokenizer, -1, &count) != NULL && count == 0);
    OK(gpt2_tokenizer_encode(tokenizer, "12", 2, 1, 1, tokens, 2, &count));
    CHECK(count == 2 && tokens[0] == TOKEN('1') && tokens[1] == TOKEN('2'));
    OK(gpt2_tokenizer_decode(tokenizer, tokens, 2, text, sizeof text, &count));
    CHECK(strcmp(text, "12") == 0);
    gpt2_close_tokenizer(tokenizer);
  }
}

static void a_choice_comes_with_the_probability_of_each(gpt2_engine* engine) {
  const char* const choices[] = {"1", "23", "456"};
  gpt2_request request = request_for("a");
  gpt2_score_request score;
  const gpt2_event* event;
  Completion all;
  double expected;
  gpt2_init_score_request(&score, sizeof score);
  score.context = "a";
  score.text = "23";
  OK(gpt2_submit_score(engine, &score, NULL));
  gpt2_step_until_event(engine);
  event = gpt2_next_event(engine);
  expected = event->scores->logprob;
  CHECK(event->choice == -1 && event->choice_count == 0);

  request.choices = choices;
  request.choice_count = 3;
  all = generate(engine, &request);
  CHECK(strcmp(all.text, choices[all.last.choice]) == 0 && all.last.choice_count == 3);
  OK(gpt2_submit(engine, &request, NULL));
  gpt2_step(engine, INT64_MAX);
  do {
    event = gpt2_next_event(engine);
  } while (!event->last);
  CHECK(fabs(event->choice_logprobs[1] - expected) < 1e-4);
}

static void a_saved_sample_resumes(gpt2_engine* engine) {
  gpt2_request request = request_for("a");
  gpt2_token saved[5];
  Completion whole, rest;
  const gpt2_event* event;
  size_t said = 0;
  int i = 0;
  request.ignore_eos = 1;
  request.first_sample = 2;
  whole = generate(engine, &request);
  CHECK(whole.last.sample == 2 && whole.last.last);

  OK(gpt2_submit(engine, &request, NULL));
  while (!gpt2_idle(engine)) {
    gpt2_step_until_event(engine);
    for (; (event = gpt2_next_event(engine)) != NULL && i < 5; said += event->text_size) {
      saved[i++] = event->token;
    }
  }
  request.resume = saved;
  request.resume_count = 5;
  rest = generate(engine, &request);
  CHECK(rest.tokens == 7 && strcmp(rest.text, whole.text + said) == 0);
}

static void a_word_ends_the_text(gpt2_engine* engine) {
  const gpt2_token_bias biases[] = {{TOKEN('x'), 200}, {220, 100}};  // 220 is a space.
  gpt2_request request = request_for("1");
  request.logit_bias = biases;
  request.logit_bias_count = 2;
  request.no_repeat_ngram = 2;
  request.end_at_word = 1;
  CHECK(gives(engine, &request, "xx"));
}

static void higher_priority_goes_first_and_events_carry_user_data(gpt2_engine* engine) {
  char names[] = "lsh", order[4] = "";
  gpt2_request request = request_for("a");
  gpt2_score_request score;
  const gpt2_event* event;
  int samples = 0;
  request.samples = 2;
  request.user_data = &names[0];
  OK(gpt2_submit(engine, &request, NULL));
  gpt2_init_score_request(&score, sizeof score);
  score.text = "123";
  score.priority = 1;
  score.user_data = &names[1];
  OK(gpt2_submit_score(engine, &score, NULL));
  request.priority = 2;
  request.user_data = &names[2];
  OK(gpt2_submit(engine, &request, NULL));
  while (!gpt2_idle(engine)) {
    gpt2_step(engine, 200);
    while ((event = gpt2_next_event(engine)) != NULL) {
      CHECK(event->user_data == &names[event->request - 1]);
      samples += event->finish != GPT2_FINISH_NONE;
      if (event->last) strncat(order, event->user_data, 1);
      CHECK(event->last == (event->finish && samples != 1 && samples != 4));
    }
  }
  CHECK(strcmp(order, "hsl") == 0);
}

typedef struct {
  gpt2_engine* engine;
  int calls;
  int fails_at;
  double logprob;
} Host;

static int32_t count_up(void* user_data, const gpt2_token* in_view, size_t token_count,
                        float* logits, size_t logit_count) {
  Host* host = user_data;
  CHECK(logit_count == end_of_text + 1);
  logits[in_view[token_count - 1] + 1] += 1000;
  return ++host->calls != host->fails_at;
}

static int32_t score_two(void* user_data, size_t position, const float* logits, size_t count) {
  double sum = 0;
  size_t i;
  for (i = 0; i < count; ++i) sum += exp((double)logits[i]);
  if (position == 0) ((Host*)user_data)->logprob = logits[TOKEN('2')] - log(sum);
  return 1;
}

static void callbacks_see_and_change_logits(gpt2_engine* engine) {
  gpt2_request request = request_for("1");
  gpt2_score_request score;
  Host host = {NULL, 0, 0, 0};
  Completion all;
  request.max_tokens = 4;
  request.on_logits = count_up;
  request.user_data = &host;
  CHECK(gives(engine, &request, "2345"));
  host.fails_at = 7;
  all = generate(engine, &request);
  CHECK(strcmp(all.text, "23") == 0 && all.last.finish == GPT2_FINISH_ERROR);

  gpt2_init_score_request(&score, sizeof score);
  score.text = "12";
  score.on_logits = score_two;
  score.user_data = &host;
  OK(gpt2_submit_score(engine, &score, NULL));
  gpt2_step_until_event(engine);
  CHECK(fabs(gpt2_next_event(engine)->scores->logprob - host.logprob) < 1e-4);
}

static int32_t meddle(void* user_data, const gpt2_token* in_view, size_t token_count, float* logits,
                      size_t logit_count) {
  Host* host = user_data;
  const gpt2_request another = request_for("a");
  gpt2_step(host->engine, 1000);
  gpt2_step_until_event(host->engine);
  CHECK(gpt2_next_event(host->engine) == NULL && !gpt2_idle(host->engine));
  if (host->calls == 0) OK(gpt2_submit(host->engine, &another, NULL));
  if (host->calls + 1 == host->fails_at) gpt2_close(host->engine);
  count_up(host, in_view, token_count, logits, logit_count);
  return 1;
}

static void close_on_warning(void* user_data, int32_t level, const char* message) {
  Host* host = user_data;
  if (level != GPT2_LOG_WARNING || strstr(message, "space") == NULL) return;
  gpt2_step(host->engine, 1000);
  gpt2_close(host->engine);
  ++host->calls;
}

static int32_t close_the_model(void* model, double done) {
  gpt2_close_model(*(gpt2_model**)model);
  *(gpt2_model**)model = NULL;
  return done >= 0;
}

static void a_callback_may_step_submit_and_close(gpt2_engine* engine) {
  gpt2_request request = request_for("1");
  gpt2_options options = default_options();
  Host host = {NULL, 0, 0, 0};
  gpt2_model* model;
  Completion all;
  host.engine = engine;
  request.max_tokens = 4;
  request.on_logits = meddle;
  request.user_data = &host;
  OK(gpt2_submit(engine, &request, NULL));
  all = drain(engine);
  CHECK(strncmp(all.text, "2345", 4) == 0 && all.samples == 2);

  options.batch_size = request.samples = 3;
  OK(gpt2_open(tiny_folder, &options, &host.engine));
  OK(gpt2_submit(host.engine, &request, NULL));
  host.fails_at = host.calls + 4;
  gpt2_step(host.engine, INT64_MAX);
  CHECK(host.calls == host.fails_at);

  options.on_log = close_on_warning;
  options.user_data = &host;
  request.prompt = "a trailing ";
  OK(gpt2_open(tiny_folder, &options, &host.engine));
  OK(gpt2_submit(host.engine, &request, NULL));
  CHECK(host.calls == host.fails_at + 1);

  options = default_options();
  options.on_progress = close_the_model;
  options.user_data = &model;
  OK(gpt2_open_model(tiny_folder, NULL, &model));
  OK(gpt2_open_on_model(model, &options, &engine));
  request = request_for("a");
  CHECK(model == NULL && generate(engine, &request).samples == 1);
  gpt2_close(engine);
}

static void the_profile_tells_where_the_time_went(gpt2_engine* engine) {
  const gpt2_request request = request_for("a");
  gpt2_stage_time stages[2] = {{"", 0}, {"", -1}};
  generate(engine, &request);
  CHECK(gpt2_profile(engine, stages, 1) > 1 && stages[1].nanoseconds == -1);
  CHECK(strcmp(stages[0].stage, "embedding") == 0 && stages[0].nanoseconds > 0);
}

static void null_handles_are_refused_or_empty(gpt2_engine* engine) {
  const int wrong = GPT2_ERROR_INVALID_INPUT;
  gpt2_tokenizer* tokenizer;
  gpt2_plan* plan;
  size_t count = 1;
  REFUSED(gpt2_plan_of_engine(engine, NULL), wrong, "`plan`");
  REFUSED(gpt2_open_on_model(NULL, NULL, &engine), wrong, "`model`");
  REFUSED(gpt2_plan_on_model(NULL, NULL, &plan), wrong, "`model`");
  REFUSED(gpt2_plan_of_model(NULL, &plan), wrong, "`model`");
  REFUSED(gpt2_plan_of_engine(NULL, &plan), wrong, "`engine`");
  REFUSED(gpt2_plan_engine_files(NULL, 1, NULL, &plan), wrong, "`files`");
  REFUSED(gpt2_tokenizer_of_engine(NULL, &tokenizer), wrong, "`engine`");
  REFUSED(gpt2_tokenizer_of_model(NULL, &tokenizer), wrong, "`model`");
  REFUSED(gpt2_encode(NULL, "a", 1, 1, NULL, 0, &count), wrong, "`engine`");
  REFUSED(gpt2_tokenizer_encode(NULL, "a", 1, 1, 1, NULL, 0, &count), wrong, "`tokenizer`");
  REFUSED(gpt2_tokenizer_decode(NULL, NULL, 0, NULL, 0, &count), wrong, "`tokenizer`");
  REFUSED(gpt2_convert(tiny_folder, NULL, NULL, NULL), wrong, "`output`");
  REFUSED(gpt2_converted_precision(tiny_folder, NULL), wrong, "`precision`");
  REFUSED(gpt2_adapter_base(NULL, NULL, 0, &count), wrong, "`path`");
  REFUSED(gpt2_diagnose(-1, NULL), wrong, "`diagnosis`");
  CHECK(engine == NULL && plan == NULL && tokenizer == NULL && count == 0);

  CHECK(gpt2_tokenizer_size(NULL) == 0 && gpt2_tokenizer_start_token(NULL) == -1);
  CHECK(gpt2_tokenizer_end_tokens(NULL, NULL) == NULL && *gpt2_tokenizer_bytes(NULL, 0, NULL) == 0);
  CHECK(gpt2_profile(NULL, NULL, 4) == 0);
  gpt2_close_model(NULL);
  gpt2_close_tokenizer(NULL);
  gpt2_free_plan(NULL);
  gpt2_free_constraint(NULL);
  gpt2_free_diagnosis(NULL);
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  tiny_folder = argv[1];
  fixture_folder = argv[2];
  RUN(a_newer_struct_works_until_it_sets_what_the_library_lacks);
  RUN(engines_share_a_model_and_outlive_its_handle);
  RUN(each_plan_is_what_opening_takes);
  RUN(a_converted_file_serves_every_function_that_takes_files);
  RUN(an_adapter_names_its_base_and_takes_another);
  RUN(a_tokenizer_stands_alone);
  RUN(a_choice_comes_with_the_probability_of_each);
  RUN(a_saved_sample_resumes);
  RUN(a_word_ends_the_text);
  RUN(higher_priority_goes_first_and_events_carry_user_data);
  RUN(callbacks_see_and_change_logits);
  RUN(a_callback_may_step_submit_and_close);
  RUN(the_profile_tells_where_the_time_went);
  RUN(null_handles_are_refused_or_empty);
  return 0;
}
