#include <algorithm>
#include <limits>
#include <regex>
#include <set>
#include <stdexcept>
#include <utility>

#include "cpu/backend.hpp"
#include "sampling/puppet.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

/// Lets only these pieces come, all equally likely.
auto one_of(const Puppet& puppet, const std::vector<std::string>& pieces) {
  std::vector<Token> tokens(pieces.size());
  std::ranges::transform(pieces, tokens.begin(), [&](auto& piece) { return puppet.token(piece); });
  return [tokens](std::span<const Token>, std::span<float> logits) {
    std::ranges::fill(logits, -std::numeric_limits<float>::infinity());
    for (const Token token : tokens) logits[token] = 0;
  };
}

Request with_every_control() {
  return {.prompt = "once upon a time there was t",
          .max_tokens = 70,
          .seed = 5,
          .stop = {"zzz", "qq"},
          .top_k = 0,
          .top_p = 0.95F,
          .samples = 5,
          .keep = 3,
          .min_p = 0.001F,
          .repetition_penalty = 1.2F,
          .no_repeat_ngram = 2,
          .min_tokens = 60,
          .logit_bias = {{5, 1}},
          .ban = {"a", "to", "the"},
          .end_at_sentence = true,
          .heal = true,
          .distinct = true,
          .logprobs = 256,
          .on_logits = [](std::span<const Token>, std::span<float> logits) { logits[6] += 1; }};
}

TEST_CASE("the seed that was chosen is reported, and replays the run", "[device]") {
  Puppet puppet;
  Request request{.max_tokens = 20, .temperature = 2, .ignore_eos = true};
  const Completion first = generate(puppet.engine, request);
  CHECK(first.last.seed < (1ULL << 53));
  CHECK(generate(puppet.engine, request).tokens != first.tokens);
  request.seed = first.last.seed;
  CHECK(generate(puppet.engine, request).tokens == first.tokens);
}

TEST_CASE("log-probabilities are the model's own, and equal to those of scoring", "[device]") {
  Puppet puppet({.precision = on_gpu() ? Precision::f32 : Precision::int8});
  std::vector<Token> tokens = {1, 2, 3};
  std::vector<float> logprobs;
  std::vector<std::vector<TokenLogprob>> tops;
  const Request request{.max_tokens = 20,
                        .seed = 1,
                        .ignore_eos = true,
                        .tokens = tokens,
                        .repetition_penalty = 2,
                        .logit_bias = {{9, 8}},
                        .logprobs = 5};
  for (const Event& event : puppet.engine.stream(request)) {
    tokens.push_back(event.token.value());
    logprobs.push_back(event.logprob);
    tops.emplace_back(event.top_logprobs.begin(), event.top_logprobs.end());
  }
  const Scores scores = *puppet.engine.score({.tokens = tokens});
  CHECK(same_numbers(logprobs, std::span(scores.logprobs).subspan(3)));

  REQUIRE(tops.back().size() == 5);
  int rank = 0;
  for (const auto [token, logprob] : tops.back()) {
    tokens.back() = token;
    const Scores other = *puppet.engine.score({.tokens = tokens});
    CHECK(other.ranks.back() == ++rank);
    CHECK(same_numbers(std::span(other.logprobs).last(1), std::vector{logprob}));
  }
}

TEST_CASE("an end-of-text token in a prompt is one token, or plain text, and ends nothing",
          "[device]") {
  Puppet puppet;
  const Completion special = puppet.say("a|b", {.prompt = "<|endoftext|>"});
  CHECK(special.last.prompt_tokens == 1);
  CHECK(special.text == "ab");
  const Completion plain = puppet.say("a|b", {.prompt = "<|endoftext|>", .special_tokens = false});
  CHECK(plain.last.prompt_tokens > 4);
  CHECK(plain.text == "ab");
}

TEST_CASE("a prompt that ends in a space runs as typed, with a notice unless it is healed",
          "[device]") {
  std::string log;
  Puppet puppet({.on_log = [&](LogLevel level, std::string_view message) {
    if (level == LogLevel::warning) log += message;
  }});
  CHECK(puppet.say(" a", {.prompt = "A ", .heal = true}).text == "a");
  CHECK(log.empty());
  CHECK(puppet.say("a", {.prompt = "A "}).last.prompt_tokens == 2);
  CHECK_THAT(log, ContainsSubstring("ends in a space"));
}

TEST_CASE("a stop string that spans tokens or ends inside one is never emitted", "[device]") {
  Puppet puppet;
  const Completion spanning = puppet.say("a|bs|to|pc|d", {.stop = {"stop"}});
  CHECK(spanning.text == "ab");
  CHECK(spanning.last.finish == Finish::stop);
  CHECK(puppet.say("a|a|a|b", {.stop = {"aab"}}).text == "a");
  CHECK(puppet.say("x|\xC3|\xA9|y", {.stop = {"é"}}).text == "x");
  CHECK(puppet.say("x|ab", {.stop = {"b", "ab"}}).text == "x");
  CHECK(puppet.say("x|ab", {.max_tokens = 2, .stop = {"b"}}).last.finish == Finish::stop);
  CHECK(puppet.say("op|x", {.prompt = "st", .stop = {"stop"}}).text == "opx");
}

TEST_CASE("a false start of a stop string is released, however the text ends", "[device]") {
  Puppet puppet;
  CHECK(puppet.say("st|or|m", {.stop = {"stop"}}).text == "storm");
  CHECK(puppet.say("st|o", {.stop = {"stop"}}).text == "sto");
  CHECK(puppet.say("st|o|p", {.max_tokens = 2, .stop = {"stop"}}).text == "sto");

  const auto throws_later = [&](std::span<const Token> in_view, std::span<float> logits) {
    if (in_view.size() > 1) throw std::runtime_error("the host's");
    logits[puppet.token("st")] = 1000;
  };
  const Completion failed = generate(puppet.engine, {.stop = {"stop"}, .on_logits = throws_later});
  CHECK(failed.last.finish == Finish::error);
  CHECK(failed.text == "st");
}

TEST_CASE("a text with a stop string is the text without one, cut before it") {
  Puppet puppet;
  Request request{.max_tokens = 30, .samples = 40};
  request.seed = 1;
  request.on_logits = one_of(puppet, {"a", "b", "aa", "ab", "ba", " a"});
  const std::vector<Completion> whole = puppet.samples(request);
  request.stop = {"abaab"};
  const std::vector<Completion> cut = puppet.samples(request);
  for (std::size_t i = 0; i < whole.size(); ++i) {
    CHECK(cut[i].text == whole[i].text.substr(0, whole[i].text.find("abaab")));
  }
  CHECK(std::ranges::count(cut, Finish::stop, [](auto& one) { return one.last.finish; }) > 5);
}

TEST_CASE("a character split over tokens comes whole, and half of one as U+FFFD", "[device]") {
  Puppet puppet;
  CHECK(puppet.say("\xF0|\x9F|\xA4|\x97").text == "🤗");
  CHECK(puppet.say("a|\xF0|\x9F").text == "a\uFFFD");
}

TEST_CASE("a banned word never appears, however it is spelled in tokens") {
  Puppet puppet;
  Request request{.max_tokens = 1500, .seed = 1};
  request.on_logits = one_of(puppet, {" ", " t", " to", "t", "to", "o", "T", "O", "."});
  const std::regex word("\\bto\\b", std::regex::icase);
  for (const int top_k : {0, 5}) {
    request.top_k = top_k;
    request.ban = {};
    CHECK(std::regex_search(generate(puppet.engine, request).text, word));
    request.ban = {"to"};
    const Completion completion = generate(puppet.engine, request);
    CHECK(completion.tokens.size() == 1500);
    CHECK_FALSE(std::regex_search(completion.text, word));
  }
}

TEST_CASE("a ban gives way to the next best token, and sees the end of the prompt", "[device]") {
  Puppet puppet;
  CHECK(puppet.say(" c|at/ar", {.ban = {"cat"}}).text == " car");
  CHECK(puppet.say(" s|c|at/ar", {.ban = {"cat"}}).text == " scat");
  CHECK(puppet.say("t/r", {.prompt = "A ca", .ban = {"cat"}}).text == "r");
  CHECK(puppet.say(" to/ te", {.prompt = "A t", .ban = {"to"}, .heal = true}).text == "e");
  CHECK(puppet.say(" to|!", {.prompt = "A to", .ban = {"to"}, .heal = true}).text == "!");
  CHECK(puppet.say(" c|at", {.ban = {"cat"}}).last.finish == Finish::error);
}

TEST_CASE("a stop string never cuts a word down to a banned one", "[device]") {
  Puppet puppet;
  CHECK(puppet.say(" c|a|ts/rs", {.stop = {"s"}, .ban = {"cat"}}).text == " car");
  CHECK(puppet.say(" c|a|ts|x/y", {.stop = {"sx"}, .ban = {"cat"}}).text == " catsy");
  CHECK(puppet.say("s", {.prompt = "A cat", .stop = {"s"}, .ban = {"cat"}}).last.finish ==
        Finish::stop);
}

TEST_CASE("a text can end where its first word does", "[device]") {
  Puppet puppet;
  CHECK(puppet.say(" d|on|'|t| g|o", {.end_at_word = true}).text == " don't");
  CHECK(puppet.say(",|\n|c|af|\xC3|\xA9|.", {.end_at_word = true}).text == ",\ncafé");
  CHECK(puppet.say(" c|at|\xE2|\x80|\x9D", {.end_at_word = true}).text == " cat");
  CHECK(puppet.say(" t| a|b| c", {.prompt = "A t", .heal = true, .end_at_word = true}).text ==
        " ab");
}

TEST_CASE("distinct samples differ in their first word, however it is spelled in tokens") {
  Puppet puppet({.batch_size = GENERATE(1, 4)});
  Request request{.prompt = "A", .max_tokens = 12, .samples = 4, .distinct = true};
  request.on_logits = one_of(puppet, {"a", "b", "ab", "aa", "ba", " a", " b", "\n", "."});
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    request.seed = seed;
    std::set<std::string> words;
    for (const Completion& sample : puppet.samples(request)) {
      std::smatch word;
      REQUIRE(std::regex_search(sample.text, word, std::regex("[ab]+")));
      words.insert(word[0]);
    }
    CHECK(words.size() == 4);
  }
}

TEST_CASE("step may return, and a request be cancelled, between the draws of one token",
          "[device]") {
  Puppet puppet({.batch_size = 2});
  bool drawing = false;
  Request request{.max_tokens = 1, .temperature = 0, .ban = {"a", "b", "c"}, .logprobs = 1};
  request.on_logits = [&](std::span<const Token> in_view, std::span<float> logits) {
    CHECK_FALSE(std::exchange(drawing, true));
    one_of(puppet, {"a", "b", "c", "d"})(in_view, logits);
  };
  for (const bool cancel : {true, false}) {
    drawing = false;
    const RequestId id = *puppet.engine.submit(request);
    while (!drawing) REQUIRE(puppet.engine.step({}).empty());
    REQUIRE(puppet.engine.step({}).empty());
    if (cancel) puppet.engine.cancel(id);
    CHECK(drain(puppet.engine).at({id, 0}).text == (cancel ? "" : "d"));
  }
}

TEST_CASE("a text can end where its first sentence does", "[device]") {
  Puppet puppet;
  const Completion one = puppet.say("M|r|.| |X| w|on|.|\"| |H|e", {.end_at_sentence = true});
  CHECK(one.text == "Mr. X won.\"");
  CHECK(one.tokens.size() == 9);
  CHECK(one.last.finish == Finish::stop);
  CHECK(puppet.say("a|!|\n|b|!|\n|c", {.min_tokens = 3, .end_at_sentence = true}).text == "a!\nb!");
}

TEST_CASE("the sentence that ends a prompt does not end the text", "[device]") {
  Puppet puppet;
  Request request{.prompt = "Go.", .end_at_sentence = true};
  CHECK(puppet.say(" |N|o|.|\n", request).text == " No.");
  request.heal = true;
  CHECK(puppet.say(".| |N|o|.|\n", request).text == " No.");
}

TEST_CASE("healing lets one token finish the prompt's last word, and shows only what is new",
          "[device]") {
  Puppet puppet;
  const Completion healed = puppet.say("x/ a/ th|e", {.prompt = "A t", .heal = true});
  CHECK(healed.text == "he");
  CHECK(healed.tokens == std::vector{puppet.token(" th"), puppet.token("e")});
  CHECK(healed.last.healed_tokens == 1);
  CHECK(puppet.say("th", {.prompt = "t", .heal = true}).text == "h");

  const std::vector<Token> split = {puppet.token("A"), puppet.token(" "), puppet.token("t")};
  const Completion joined = puppet.say(" th", {.tokens = split, .heal = true});
  CHECK(joined.text == "h");
  CHECK(joined.last.healed_tokens == 2);
  CHECK(puppet.say("a", {.prompt = "A<|endoftext|>", .heal = true}).last.healed_tokens == 0);
  CHECK(puppet.say("a", {.heal = true}).text == "a");
}

TEST_CASE("no penalty keeps healing from spelling the prompt's end as it was", "[device]") {
  Puppet puppet;
  Request request{.prompt = "A.A.", .max_tokens = 4, .seed = 1, .ignore_eos = true, .heal = true};
  request.no_repeat_ngram = 2;
  CHECK(generate(puppet.engine, request).last.finish == Finish::length);
  request.no_repeat_ngram = 0;
  request.logit_bias = {{puppet.token("."), -std::numeric_limits<float>::infinity()}};
  CHECK(generate(puppet.engine, request).last.finish == Finish::length);
}

TEST_CASE("healing leaves alone a word that a dropped space has ended", "[device]") {
  const ModelFolder folder;
  write_file(folder.path() / "spiece.model",
             read_file(GPT2_SOURCE_DIR "/tests/text/fixtures/unigram.model"));
  Result<Engine> engine = Engine::open(folder.path());
  if (!engine && engine.error().message.find("has no SentencePiece") != std::string::npos) {
    skip("this build has no SentencePiece");
  }
  REQUIRE(engine);
  CHECK(generate(*engine, {.prompt = "the map", .heal = true}).last.healed_tokens > 0);
  CHECK(generate(*engine, {.prompt = "the map ", .heal = true}).last.healed_tokens == 0);
}

TEST_CASE("distinct samples differ from their first token, even when greedy", "[device]") {
  Puppet puppet({.batch_size = 4});
  for (const float temperature : {0.F, 0.1F, 1.F}) {
    Request request{.prompt = "A", .max_tokens = 3, .seed = 1, .temperature = temperature};
    request.ignore_eos = true;
    const Completion alone = generate(puppet.engine, request);
    request.samples = 16;
    request.distinct = true;
    const std::vector<Completion> samples = puppet.samples(request);
    std::set<Token> firsts;
    for (const Completion& sample : samples) firsts.insert(sample.tokens.at(0));
    CHECK(firsts.size() == 16);
    CHECK(samples[0].tokens == alone.tokens);
  }
}

TEST_CASE("distinct samples that heal differ from their first new text") {
  Puppet puppet({.batch_size = 3});
  Request request{.prompt = "A t", .max_tokens = 2, .samples = 4, .heal = true, .distinct = true};
  request.on_logits = one_of(puppet, {" t", " th", " to", "1", "2"});
  int restored = 0;
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    request.seed = seed;
    std::set<std::string> starts;
    for (const Completion& sample : puppet.samples(request)) {
      const bool adds_nothing = sample.tokens.at(0) == puppet.token(" t");
      starts.insert(adds_nothing ? sample.text : sample.text.substr(0, 1));
      restored += adds_nothing ? 1 : 0;
    }
    CHECK(starts.size() == 4);
  }
  CHECK(restored >= 60);
}

TEST_CASE("distinct samples beyond the tokens that may come are empty", "[device]") {
  Puppet puppet;
  Request request{.max_tokens = 1, .temperature = 0, .samples = 3, .distinct = true};
  request.on_logits = one_of(puppet, {"a", "b"});
  const std::vector<Completion> samples = puppet.samples(request);
  CHECK(samples[0].text + samples[1].text == "ab");
  CHECK(samples[2].text.empty());
  CHECK(samples[2].last.finish == Finish::stop);
}

TEST_CASE("with every control on, samples do not depend on batch, threads or instruction set") {
  const std::vector<Completion> expected = Puppet({.threads = 1}).samples(with_every_control());
  REQUIRE(expected.at(4).tokens.size() > 16);
  for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
    const ForcedIsa isa(kernels->name);
    for (const int batch_size : {2, 5}) {
      const std::vector<Completion> samples =
          Puppet({.batch_size = batch_size, .threads = 2}).samples(with_every_control());
      for (std::size_t i = 0; i < expected.size(); ++i) {
        CHECK(samples.at(i).text == expected[i].text);
        CHECK(samples.at(i).logprobs == expected[i].logprobs);
      }
    }
  }
}

TEST_CASE("with every control on, and a long text to score, step allocates nothing", "[device]") {
  Puppet puppet({.batch_size = 3});
  REQUIRE(puppet.engine.submit(with_every_control()));
  REQUIRE(puppet.engine.submit_score(
      {.tokens = random_tokens(200, 1), .words = true, .word_boundary_correction = true}));
  int finished = 0;
  const HeapWatch watch;
  while (!puppet.engine.idle()) {
    for (const Event& event : puppet.engine.step()) finished += event.finish && !event.error;
  }
  const std::int64_t allocations = HeapWatch::allocations();
  CHECK(allocations == 0);
  CHECK(finished == 6);
}

TEST_CASE("GPT-2 goes on with prose after a paragraph break, and offers different words",
          "[real]") {
  Engine engine = open(real_model("gpt2"), {.batch_size = 3});
  std::vector<Token> prompt;
  const auto note_prompt = [&](std::span<const Token> in_view, auto) {
    prompt.assign(in_view.begin(), in_view.end());
  };
  generate(engine,
           {.prompt = "He left.\n\n", .max_tokens = 1, .heal = true, .on_logits = note_prompt});
  CHECK(prompt == std::vector{1544, 1364, 13, 198, 198});

  REQUIRE(engine.submit({.prompt = "She photogr",
                         .max_tokens = 4,
                         .temperature = 0,
                         .samples = 3,
                         .heal = true,
                         .distinct = true}));
  std::set<std::string> words;
  for (const auto& [key, sample] : drain(engine))
    words.insert(sample.text.substr(0, sample.text.find(' ')));
  CHECK(words.size() == 3);
}

TEST_CASE("GPT-2 finishes a word, and goes on after a space, when healed", "[real]") {
  Engine engine = open(real_model("gpt2"), {.precision = Precision::f32});
  const auto healed = [&](const std::string& prompt, int tokens) {
    return generate(engine,
                    {.prompt = prompt, .max_tokens = tokens, .temperature = 0, .heal = true})
        .text;
  };
  CHECK(healed("The lighthouse kee", 1) == "per");
  // The continuations are those of transformers' tests, for "Hello, my dog is a little".
  CHECK(healed("Hello, my dog is a little ", 5) == "bit of a mess.");
  CHECK(healed("Hello, my dog is a litt", 6) == "le bit of a mess.");

  Request request{.prompt = "Hello, my dog is a little", .temperature = 0, .end_at_sentence = true};
  CHECK(generate(engine, request).text == " bit of a mess.");
  request.ban = {"Mess"};
  CHECK_THAT(generate(engine, request).text,
             ContainsSubstring(" bit of a ") && !ContainsSubstring("mess"));
}

}  // namespace
}  // namespace gpt2::test
