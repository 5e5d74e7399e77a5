#include "bench/workload.hpp"

#include <set>

#include "bench/stopwatch.hpp"
#include "common/failure.hpp"
#include "common/signals.hpp"

namespace cli {

double Workload::prompt_seconds(int prompt_tokens) {
  const Stopwatch stopwatch;
  submit(prompt_tokens, 1);
  while (!engine_.idle()) step();
  return stopwatch.seconds();
}

double Workload::generation_rate(int requests, int prompt_tokens, int tokens) {
  // The first token comes with the prompt.
  for (int request = 0; request < requests; ++request) submit(prompt_tokens, tokens + 1);
  std::set<gpt2::RequestId> begun;
  while (std::ssize(begun) < requests) {
    for (const gpt2::Event& event : step()) begun.insert(event.request);
  }

  const Stopwatch stopwatch;
  int generated = 0;
  while (!engine_.idle()) {
    for (const gpt2::Event& event : step()) generated += event.token ? 1 : 0;
  }
  return generated / stopwatch.seconds();
}

void Workload::submit(int prompt_tokens, int tokens) {
  gpt2::Request request{.max_tokens = tokens, .temperature = 0, .ignore_eos = true};
  std::uniform_int_distribution<gpt2::Token> any_token(0, engine_.tokenizer().size() - 1);
  for (int count = 0; count < prompt_tokens; ++count) request.tokens.push_back(any_token(random_));
  take(engine_.submit(std::move(request)));
}

std::span<const gpt2::Event> Workload::step() {
  check_interrupt();
  const std::span<const gpt2::Event> events = engine_.step();
  for (const gpt2::Event& event : events) {
    if (event.error != nullptr) throw Failure(*event.error);
  }
  return events;
}

}  // namespace cli
