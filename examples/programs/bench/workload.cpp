#include "bench/workload.hpp"

#include <set>

#include "bench/machine.hpp"
#include "system/process.hpp"
#include "terminal/failure.hpp"

namespace cli {

Timing Workload::prompt(int prompt_tokens) {
  submit(prompt_tokens, 1);
  Timing timing = finish();
  timing.tokens = prompt_tokens;
  return timing;
}

Timing Workload::generation(int requests, int prompt_tokens, int tokens) {
  // The first token comes with the prompt.
  for (int request = 0; request < requests; ++request) submit(prompt_tokens, tokens + 1);
  std::set<gpt2::RequestId> begun;
  while (std::ssize(begun) < requests) {
    for (const gpt2::Event& event : step()) begun.insert(event.request);
  }
  return finish();
}

Timing Workload::scoring(int tokens) {
  take(engine_.submit_score({.tokens = random_tokens(tokens)}));
  Timing timing = finish();
  timing.tokens = tokens;
  return timing;
}

std::vector<gpt2::Token> Workload::random_tokens(int count) {
  std::uniform_int_distribution<gpt2::Token> any_token(0, engine_.tokenizer().size() - 1);
  std::vector<gpt2::Token> tokens(count);
  for (gpt2::Token& token : tokens) token = any_token(random_);
  return tokens;
}

void Workload::submit(int prompt_tokens, int tokens) {
  // Sampled, since greedy text loops, and drafts would make that look faster than real use.
  gpt2::Request request{.max_tokens = tokens, .seed = random_(), .ignore_eos = true};
  request.tokens = random_tokens(prompt_tokens);
  take(engine_.submit(std::move(request)));
}

Timing Workload::finish() {
  const std::span<const gpt2::StageTime> profile = engine_.profile();
  Timing timing{.stages = {profile.begin(), profile.end()}};
  const Stopwatch stopwatch;
  // While texts are generated, each step is one pass. With drafts it may give several tokens.
  for (; !engine_.idle(); ++timing.passes) {
    for (const gpt2::Event& event : step()) timing.tokens += event.token ? 1 : 0;
  }
  timing.seconds = stopwatch.seconds();
  for (std::size_t i = 0; i < timing.stages.size(); ++i) {
    timing.stages[i].time = engine_.profile()[i].time - timing.stages[i].time;
  }
  return timing;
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
