// What the C test programs share. Their arguments are make_model's tiny model, and a fixture.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gpt2/gpt2.h"

#define CHECK(condition) check((condition), #condition, __LINE__)
#define OK(call) succeeds((call), __LINE__)
#define REFUSED(call, code, words) refused((call), (code), (words), __LINE__)

// In the tiny model's vocabulary, as in GPT-2's, the printable characters come first.
#define TOKEN(character) ((character) - '!')
enum { end_of_text = 299, tiny_context = 80 };

static const char* tiny_folder;
static const char* fixture_folder;

static inline void check(int passed, const char* what, int line) {
  if (passed) return;
  printf("FAILED at line %d: %s\n", line, what);
  exit(1);
}

static inline void succeeds(gpt2_error* error, int line) {
  check(error == NULL, error != NULL ? error->message : "", line);
}

static inline void refused(gpt2_error* error, int code, const char* words, int line) {
  check(error != NULL, "there is no error", line);
  check(error->code == code && strstr(error->message, words) != NULL, error->message, line);
  gpt2_free_error(error);
}

static inline gpt2_options default_options(void) {
  gpt2_options options;
  gpt2_init_options(&options, sizeof options);
  return options;
}

static inline gpt2_request request_for(const char* prompt) {
  gpt2_request request;
  gpt2_init_request(&request, sizeof request);
  request.prompt = prompt;
  request.max_tokens = 12;
  request.seed = 7;
  return request;
}

typedef struct {
  char text[2048];
  gpt2_event last;  // Its pointers are not to be followed.
  int tokens;
  int samples;
} Completion;

static inline Completion drain(gpt2_engine* engine) {
  Completion all;
  const gpt2_event* event;
  memset(&all, 0, sizeof all);
  while (!gpt2_idle(engine)) {
    gpt2_step(engine, 200);
    while ((event = gpt2_next_event(engine)) != NULL) {
      CHECK(event->struct_size >= sizeof *event && event->text[event->text_size] == '\0');
      strcat(all.text, event->text);
      all.tokens += event->token >= 0;
      all.samples += event->finish != GPT2_FINISH_NONE;
      all.last = *event;
    }
  }
  return all;
}

static inline Completion generate(gpt2_engine* engine, const gpt2_request* request) {
  gpt2_request_id id;
  Completion all;
  OK(gpt2_submit(engine, request, &id));
  all = drain(engine);
  CHECK(id != 0 && all.last.request == id);
  return all;
}

static inline int gives(gpt2_engine* engine, const gpt2_request* request, const char* text) {
  const Completion all = generate(engine, request);
  return strcmp(all.text, text) == 0;
}

static inline FILE* open_in(const char* folder, const char* name) {
  char path[4096];
  FILE* file;
  snprintf(path, sizeof path, "%s/%s", folder, name);
  file = fopen(path, "rb");
  CHECK(file != NULL);
  return file;
}

static inline int32_t read_file(void* file, uint64_t offset, void* into, size_t size) {
  return fseek(file, (long)offset, SEEK_SET) == 0 && fread(into, 1, size, file) == size;
}

static inline void run(const char* name, void (*test)(gpt2_engine*)) {
  gpt2_engine* engine;
  puts(name);
  OK(gpt2_open(tiny_folder, NULL, &engine));
  test(engine);
  gpt2_close(engine);
}

#define RUN(test) run(#test, test)
