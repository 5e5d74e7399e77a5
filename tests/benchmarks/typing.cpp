// Autocomplete as an editor does it, and what sampling costs. usage: typing MODEL TEXT [THREADS]
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <stdexcept>
#include <string>
#include <vector>

#include "gpt2/gpt2.hpp"

namespace {

using Clock = std::chrono::steady_clock;

constexpr int document_tokens = 3000;
constexpr int keys = 120;
constexpr int suggestions = 3;
constexpr int page_tokens = 16;

template <class T>
T require(gpt2::Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

/// Prints a row of the table, and returns its median.
double report(const char* name, std::vector<double> values) {
  std::ranges::sort(values);
  const double median = values.at(values.size() / 2);
  std::printf("| %s | %.1f | %.1f | %.1f |\n", name, median, values[values.size() * 9 / 10],
              values.back());
  return median;
}

struct Key {
  double recomputed = 0;  ///< Tokens of the text, for the suggestion that reused the fewest.
  double first_ms = 0;    ///< Until each suggestion has a token.
  double last_ms = 0;
};

/// Cancels the request before. Unless `patient`, it leaves its own running, for the next key.
Key press(gpt2::Engine& engine, const std::string& text, bool patient, gpt2::RequestId& id) {
  const Clock::time_point start = Clock::now();
  engine.cancel(id);
  id = require(engine.submit({.prompt = text,
                              .max_tokens = 8,
                              .seed = 1,
                              .samples = suggestions,
                              .ignore_eos = true,
                              .heal = true,
                              .distinct = true}));
  Key key;
  std::vector<bool> started(suggestions);
  while (!engine.idle() && (patient || std::ranges::count(started, false) > 0)) {
    for (const gpt2::Event& event : engine.step()) {
      if (event.error != nullptr) throw std::runtime_error(event.error->message);
      if (event.request != id || started[event.sample]) continue;
      started[event.sample] = true;
      const std::size_t in_view = event.prompt_tokens - event.truncated_tokens;
      key.recomputed = std::max(key.recomputed, double(in_view - event.reused_tokens));
      key.first_ms = milliseconds_since(start);
    }
  }
  key.last_ms = milliseconds_since(start);
  return key;
}

bool measure_typing(gpt2::Engine& engine, const std::string& text) {
  const std::vector<gpt2::Token> tokens = require(engine.tokenizer().encode(text));
  if (std::ssize(tokens) < document_tokens + keys)
    throw std::runtime_error("the text is too short");
  std::size_t typed = require(engine.tokenizer().decode({tokens.data(), document_tokens})).size();

  gpt2::RequestId id = 0;
  report("opening the document, ms", {press(engine, text.substr(0, typed), false, id).first_ms});
  std::vector<double> recomputed;
  std::vector<double> first_ms;
  std::vector<double> last_ms;
  for (int number = 1; number <= keys; ++number) {
    const bool patient = number % 6 == 0;
    const Key key = press(engine, text.substr(0, ++typed), patient, id);
    recomputed.push_back(key.recomputed);
    first_ms.push_back(key.first_ms);
    if (patient) last_ms.push_back(key.last_ms);
  }
  report("key to the first token of all three suggestions, ms", first_ms);
  report("key to all 8 tokens of all three, ms", last_ms);
  return report("tokens of the text recomputed for a key", recomputed) <= page_tokens;
}

/// Sampling is all that happens from `on_logits` to the token's event.
double measure_sampling(gpt2::Engine& engine, const char* name, gpt2::Request request) {
  Clock::time_point logits_ready;
  request.prompt = "The lighthouse keeper";
  request.max_tokens = 64;
  request.seed = 1;
  request.ignore_eos = true;
  request.on_logits = [&](auto /*in_view*/, auto /*logits*/) { logits_ready = Clock::now(); };

  std::vector<double> percentages;
  Clock::time_point start = Clock::now();
  for (const gpt2::Event& event : engine.stream(std::move(request))) {
    if (event.error != nullptr) throw std::runtime_error(event.error->message);
    percentages.push_back(100 * milliseconds_since(logits_ready) / milliseconds_since(start));
    start = Clock::now();
  }
  return report(name, percentages);
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: typing MODEL TEXT [THREADS]");
  std::ifstream file(argv[2], std::ios::binary);
  if (!file) throw std::runtime_error(std::string("cannot read ") + argv[2]);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  const int threads = argc > 3 ? std::stoi(argv[3]) : 0;
  const gpt2::Model model = require(gpt2::Model::open(argv[1]));
  gpt2::Engine engine =
      require(gpt2::Engine::open(model, {.batch_size = suggestions, .threads = threads}));

  std::printf("%s, int8, threads: %d\n\n", engine.plan().device.c_str(), engine.plan().threads);
  std::puts("| | median | 90th percentile | worst |\n|---|---|---|---|");
  bool passed = measure_typing(engine, text);
  // A drafted token has no pass of its own to compare its sampling with.
  engine = require(gpt2::Engine::open(model, {.threads = threads, .draft = false}));
  passed &= measure_sampling(engine, "sampling with the defaults, % of a token's time", {}) <= 3;
  measure_sampling(engine, "sampling with top-p 0.9 alone, %", {.top_k = 0, .top_p = 0.9F});
  if (!passed) std::puts("\nFAILED: the median key may recompute 16 tokens, and sampling take 3%");
  return passed ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
