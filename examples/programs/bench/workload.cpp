#include "bench/workload.hpp"

#include <algorithm>
#include <set>

#include "bench/machine.hpp"
#include "system/process.hpp"
#include "terminal/failure.hpp"

namespace cli {

Timing& Timing::operator+=(const Timing& more) {
  tokens += more.tokens;
  passes += more.passes;
  seconds += more.seconds;
  stages.resize(more.stages.size());
  for (std::size_t i = 0; i < stages.size(); ++i) {
    stages[i] = {more.stages[i].stage, stages[i].time + more.stages[i].time};
  }
  return *this;
}

Workload::Workload(gpt2::Engine& engine, const Texts& texts)
    : engine_(engine), greedy_(texts.greedy) {
  for (const std::string& prompt : texts.prompts)
    prompts_.push_back(take(engine.tokenizer().encode(prompt)));
  if (prompts_.empty()) prompts_.emplace_back();
}

Timing Workload::prompt(int prompt_tokens) {
  submit(random_tokens(prompt_tokens), 1);
  Timing timing = finish();
  timing.tokens = prompt_tokens;
  return timing;
}

Timing Workload::generation(int requests, int least, int most, int tokens) {
  Timing timing;
  for (std::size_t turn = 0; turn < prompts_.size();) {
    for (int request = 0; request < requests; ++request) {
      const std::vector<gpt2::Token>& text = prompts_[turn++ % prompts_.size()];
      const int taken = static_cast<int>(std::min<std::size_t>(text.size(), most));
      std::vector<gpt2::Token> prompt = random_tokens(std::max(least - taken, 0));
      prompt.insert(prompt.end(), text.begin(), text.begin() + taken);
      submit(std::move(prompt), tokens + 1);  // The first token comes with the prompt.
    }
    std::set<gpt2::RequestId> begun;
    while (std::ssize(begun) < requests) {
      for (const gpt2::Event& event : step()) begun.insert(event.request);
    }
    timing += finish();
  }
  return timing;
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

void Workload::submit(std::vector<gpt2::Token> prompt, int tokens) {
  gpt2::Request request{.max_tokens = tokens, .seed = random_(), .ignore_eos = true};
  request.tokens = std::move(prompt);
  if (greedy_) request.temperature = 0;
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
