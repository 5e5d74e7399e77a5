#include <gpt2/gpt2.h>
#include <stdio.h>

int main(int argc, char** argv) {
  gpt2_options options;
  gpt2_init_options(&options, sizeof options);
  options.precision = GPT2_PRECISION_F32;

  gpt2_request request;
  gpt2_init_request(&request, sizeof request);
  request.prompt = argv[argc - 1];
  request.max_tokens = 8;
  request.temperature = 0;

  gpt2_engine* engine;
  gpt2_error* error = gpt2_open(argv[1], &options, &engine);
  if (!error) error = gpt2_submit(engine, &request, NULL);
  if (error) fprintf(stderr, "error: %s\n", error->message);
  gpt2_free_error(error);

  while (!gpt2_idle(engine)) {
    gpt2_step_until_event(engine);
    for (const gpt2_event* event; (event = gpt2_next_event(engine));) fputs(event->text, stdout);
  }
  gpt2_close(engine);
}
