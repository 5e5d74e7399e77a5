// Over random mixes of all controls, nothing but the request decides its events.
#include <random>

#include "sampling/puppet.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

/// What a host sees of one event.
struct Seen {
  std::optional<Token> token;
  std::string text;
  std::optional<Finish> finish;
  std::optional<int> choice;
  float logprob;
  std::size_t prompt_tokens;
  std::size_t healed_tokens;
  std::size_t truncated_tokens;

  explicit Seen(const Event& event)
      : token(event.token),
        text(event.text),
        finish(event.finish),
        choice(event.choice),
        logprob(event.logprob),
        prompt_tokens(event.prompt_tokens),
        healed_tokens(event.healed_tokens),
        truncated_tokens(event.truncated_tokens) {}
  bool operator==(const Seen&) const = default;
};

std::vector<Seen> events_of(Engine& engine, const Request& request, int sample) {
  std::vector<Seen> seen;
  for (const Event& event : engine.stream(request)) {
    if (event.sample == sample) seen.emplace_back(event);
  }
  return seen;
}

/// It favours a few pieces, so that stops, bans, half characters and repeats all come often.
Request random_request(const Puppet& puppet, unsigned seed) {
  std::mt19937 random(seed);
  const auto one_in = [&](unsigned count) { return random() % count == 0; };
  Request request{.prompt = one_in(4) ? std::string(70, '#') + " t" : "A t",
                  .max_tokens = 6 + int(random() % 22),
                  .seed = seed};
  request.samples = 3;
  request.keep = int(random() % 4);
  request.temperature = one_in(4) ? 0 : 1.5F;
  request.top_k = one_in(4) ? 0 : 2 + int(random() % 40);
  if (one_in(3)) request.top_p = 0.9F;
  if (one_in(3)) request.logprobs = 2;
  request.ignore_eos = one_in(2);
  const bool constrained = one_in(4);
  request.distinct = !constrained && one_in(2);
  if (!constrained && one_in(6)) {
    request.max_tokens = 20;
    request.choices = {"’s all", " a", " a b", "bb ab"};
    return request;
  }
  if (constrained) request.constraint = shaped(puppet.engine.tokenizer(), "?’ ???: ?*");
  request.heal = !constrained && one_in(2);
  for (const char* piece :
       {"a", "b", "ab", " a", " t", " to", "o", ".", " ", "\n", "\xE2", "\x80", "\x99"}) {
    request.logit_bias.push_back({puppet.token(piece), 30});
  }
  request.logit_bias.push_back({Puppet::end_of_text, 27});
  if (one_in(2)) request.stop = {"aba", "\n\n", "b a"};
  if (one_in(2)) request.ban = {"ab", "to"};
  if (one_in(3)) request.repetition_penalty = 1.05F;
  if (one_in(3)) request.no_repeat_ngram = 3;
  if (one_in(3)) request.min_tokens = 4;
  request.end_at_sentence = one_in(4);
  request.end_at_word = one_in(8) && request.min_tokens == 0;
  return request;
}

TEST_CASE("a sample can be replayed alone, and resumed after any token, with the unbroken events") {
  Puppet puppet({.batch_size = 2, .threads = 1});
  for (unsigned seed = 0; seed < 60; ++seed) {
    Request request = random_request(puppet, seed);
    const int sample = int(seed % 3);
    const std::vector<Seen> unbroken = events_of(puppet.engine, request, sample);
    request.samples = 1;
    request.first_sample = sample;
    for (std::size_t saved = 0; saved < unbroken.size(); ++saved) {
      CAPTURE(seed, saved);
      REQUIRE(events_of(puppet.engine, request, sample) ==
              std::vector(unbroken.begin() + long(saved), unbroken.end()));
      if (unbroken[saved].token) request.resume.push_back(*unbroken[saved].token);
    }
    if (!unbroken.back().token) continue;
    // A text that was saved after its last token only says again how it ended.
    const std::vector<Seen> after = events_of(puppet.engine, request, sample);
    REQUIRE(after.size() == 1);
    CHECK((!after[0].token && after[0].text.empty() && after[0].finish == unbroken.back().finish));
  }
}

TEST_CASE("batches, drafts, priorities and pauses change no event", "[device]") {
  const Precision precision = on_gpu() ? Precision::f32 : Precision::int8;
  Puppet plain({.threads = 1, .precision = precision, .draft = false});
  const unsigned round = GENERATE(range(0U, on_gpu() ? 1U : 7U));
  Options options{.batch_size = 1 + int(round + 1) % 4, .threads = 1, .precision = precision};
  if (round >= 4) {
    // The least budget for the batch, so that its sequences must take turns with the pages.
    options.memory = plan(plain.folder.path(), options)->minimum_bytes;
    for (int tries = 0;
         tries < 99 && plan(plain.folder.path(), options)->batch_size < options.batch_size; ++tries)
      options.memory += 2048;
  }
  Puppet busy(options);
  std::mt19937 random(round);

  std::map<std::pair<RequestId, int>, std::vector<Seen>> seen;
  const auto step = [&] {
    for (const Event& event : random() % 2 == 0 ? busy.engine.step() : busy.engine.step({})) {
      seen[{event.request, event.sample}].emplace_back(event);
    }
  };
  std::map<RequestId, Request> requests;
  for (unsigned number = 0; number < (on_gpu() ? 4U : 20U); ++number) {
    Request request = random_request(plain, 100 + 20 * round + number);
    if (on_gpu()) request.logprobs.reset();
    request.priority = int(random() % 4);
    requests[*busy.engine.submit(request)] = request;
    for (unsigned steps = random() % 30; steps > 0; --steps) step();
  }
  while (!busy.engine.idle()) step();

  for (const auto& [id, request] : requests) {
    std::map<int, std::vector<Seen>> expected;
    for (const Event& event : plain.engine.stream(request))
      expected[event.sample].emplace_back(event);
    for (const auto& [sample, events] : expected) {
      CAPTURE(round, request.seed.value(), sample);
      REQUIRE(seen.at({id, sample}) == events);
    }
  }
}

TEST_CASE("candidates give the text that all logits give, however many the bans refuse",
          "[device]") {
  Puppet puppet({.precision = Precision::f32});
  for (unsigned seed = 200; seed < (on_gpu() ? 203U : 240U); ++seed) {
    Request request = random_request(puppet, seed);
    if (!request.choices.empty()) continue;
    request.logprobs.reset();
    for (char letter = 'a'; seed % 2 == 0 && letter <= 'z'; ++letter) {
      request.ban.emplace_back(1, letter);
      request.logit_bias.push_back({puppet.token(std::string(" ") + letter), 35});
    }
    const std::vector<Seen> listed = events_of(puppet.engine, request, 1);
    request.on_logits = [](auto...) {};
    CAPTURE(seed);
    REQUIRE(events_of(puppet.engine, request, 1) == listed);
  }
}

TEST_CASE("drafts give several tokens a pass, and those that are rejected reach no callback",
          "[device]") {
  const auto passes_for = [](bool draft) {
    Puppet puppet({.precision = Precision::f32, .draft = draft});
    std::size_t calls = 0;
    const auto loop = [&](std::span<const Token> in_view, std::span<float> logits) {
      CHECK(in_view.size() == ++calls);
      logits[calls % 3 + calls / 25] = 1000;
    };
    REQUIRE(puppet.engine.submit(
        {.max_tokens = 60, .temperature = 0, .tokens = {0}, .on_logits = loop}));
    int passes = 0;
    for (; !puppet.engine.idle(); ++passes) puppet.engine.step();
    CHECK(calls == 60);
    return passes;
  };
  CHECK(passes_for(false) == 60);
  CHECK(passes_for(true) < 35);
}

TEST_CASE("tokens that a request cannot have given do not resume it") {
  Puppet puppet;
  const auto message = [&](Request request) {
    return puppet.engine.submit(std::move(request)).error().message;
  };
  CHECK_THAT(message({.resume = {1}}), ContainsSubstring("`seed`"));
  CHECK_THAT(message({.seed = 1, .samples = 2, .resume = {1}}),
             ContainsSubstring("`first_sample`"));
  CHECK_THAT(message({.seed = 1, .resume = {5000}}), ContainsSubstring("token 5000"));
  CHECK_THAT(message({.max_tokens = 1, .seed = 1, .resume = {1, 2}}),
             ContainsSubstring("token 1 of `resume`"));
  CHECK_THAT(message({.prompt = "A to", .seed = 1, .heal = true, .resume = {1}}),
             ContainsSubstring("token 0 of `resume`"));
  CHECK_THAT(message({.seed = 1,
                      .constraint = shaped(puppet.engine.tokenizer(), "?"),
                      .resume = {puppet.token("1")}}),
             ContainsSubstring("token 0 of `resume`"));
  CHECK(generate(puppet.engine, {.seed = 1, .choices = {"a"}, .resume = {1}}).last.finish ==
        Finish::error);
}

}  // namespace
}  // namespace gpt2::test
