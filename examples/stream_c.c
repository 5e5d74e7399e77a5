// Prints a text as the model writes it, through the C API.
#include <gpt2/gpt2.h>
#include <stdio.h>

int main(int argc, char** argv) {
  if (argc != 3) {
    fputs("usage: stream_c MODEL PROMPT\n", stderr);
    return 2;
  }
  gpt2_request request;
  gpt2_init_request(&request, sizeof request);
  request.prompt = argv[2];
  request.max_tokens = 40;
  request.seed = 7;

  gpt2_engine* engine = NULL;
  gpt2_error* error = gpt2_open(argv[1], NULL, &engine);
  if (!error) error = gpt2_submit(engine, &request, NULL);
  if (error) {
    fprintf(stderr, "error: %s\n", error->message);
    gpt2_free_error(error);
    gpt2_close(engine);
    return 1;
  }

  int status = 0;
  fputs(argv[2], stdout);
  while (!gpt2_idle(engine)) {
    gpt2_step(engine, 20000);  // Microseconds.
    for (const gpt2_event* event; (event = gpt2_next_event(engine));) {
      fputs(event->text, stdout);
      if (!event->error) continue;
      fprintf(stderr, "error: %s\n", event->error->message);
      status = 1;
    }
    fflush(stdout);
  }
  putchar('\n');
  gpt2_close(engine);
  return status;
}
