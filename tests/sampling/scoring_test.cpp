#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "cpu/backend.hpp"
#include "reference/reference.hpp"
#include "sampling/fixtures.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

constexpr int context = 40;
constexpr Token end_of_text = 299;

double probability_of(const std::vector<float>& logits, const std::function<bool(Token)>& counts) {
  double part = 0;
  double total = 0;
  for (Token token = 0; token < std::ssize(logits); ++token) {
    total += std::exp(double{logits[token]});
    part += counts(token) ? std::exp(double{logits[token]}) : 0;
  }
  return part / total;
}

/// An engine and the reference, on one model.
struct Pair {
  explicit Pair(int batch_size = 1)
      : engine(open(folder.path(), {.batch_size = batch_size,
                                    .context = context,
                                    .threads = std::min(batch_size, 2),
                                    .precision = Precision::f32,
                                    .on_log = [this](LogLevel level, std::string_view message) {
                                      if (level == LogLevel::warning) warnings += message;
                                    }})) {}

  Scores score(ScoreRequest request) {
    Result<Scores> scores = engine.score(std::move(request));
    if (!scores) FAIL(scores.error().message);
    return *std::move(scores);
  }

  /// What the reference expects at `index`, in the first window that can score it.
  std::vector<float> logits_before(const std::vector<Token>& tokens, int index, int stride) const {
    const int reach = stride == context ? context : context - 1;
    int start = 0;
    while (index - start > reach) start += stride;
    return reference.logits({tokens.begin() + start, tokens.begin() + index}).back();
  }

  /// Holds all of `scores` to the reference, given the first token that is to have a score.
  void check(const Scores& scores, int first, int stride = context / 2) const {
    const int size = static_cast<int>(scores.tokens.size());
    REQUIRE(std::ssize(scores.logprobs) == size);
    REQUIRE(std::ssize(scores.ranks) == size);
    double sum = 0;
    for (int i = 0; i < size; ++i) {
      CAPTURE(i);
      if (i < first) {
        CHECK(std::isnan(scores.logprobs[i]));
        CHECK(scores.ranks[i] == 0);
        continue;
      }
      const std::vector<float> logits = logits_before(scores.tokens, i, stride);
      const Token token = scores.tokens[i];
      const double logprob = std::log(probability_of(logits, [&](Token t) { return t == token; }));
      const auto above = [&](float margin) {
        return std::ranges::count_if(logits, [&](float x) { return x > logits[token] + margin; });
      };
      CHECK_THAT(scores.logprobs[i], WithinAbs(logprob, 1e-4));
      CHECK((above(1e-4F) < scores.ranks[i] && scores.ranks[i] <= above(-1e-4F)));
      sum += logprob;
    }
    const int scored = std::max(size - first, 0);
    CHECK(int(scores.scored) == scored);
    CHECK_THAT(scores.logprob, WithinAbs(sum, 1e-3));
    if (scored > 0) {
      CHECK_THAT(scores.perplexity, WithinRel(std::exp(-scores.logprob / scored), 1e-13));
    } else {
      CHECK((std::isnan(scores.perplexity) && !scores.greedy));
    }
  }

  std::string warnings;
  ModelFolder folder;
  Reference reference{folder.path()};
  Engine engine;
};

std::string long_text() {
  std::string text = "So";
  for (int i = 0; i < 6; ++i) text += " we beat on, boats against";
  return text;
}

TEST_CASE("each token but the first is scored once, at any length and stride", "[device]") {
  Pair pair(3);
  for (const int stride : {1, context / 2, context - 1, context}) {
    for (const int size : {0, 1, 2, context, context + 1, 2 * context + 2}) {
      CAPTURE(stride, size);
      const std::vector<Token> tokens = random_tokens(size, size);
      const Scores scores = pair.score({.tokens = tokens, .stride = stride});
      REQUIRE(scores.tokens == tokens);
      pair.check(scores, 1, stride);
    }
  }
}

TEST_CASE("the first token has a score only after a start token", "[device]") {
  Pair pair;
  const Scores scores = pair.score({.tokens = {5, 6}, .bos = true});
  CHECK(scores.tokens == std::vector{end_of_text, 5, 6});
  pair.check(scores, 1);
  pair.check(pair.score({.bos = true}), 1);
}

TEST_CASE("a text is greedy if each scored token is the likeliest", "[device]") {
  Pair pair;
  const Request request{.max_tokens = 8, .temperature = 0, .ignore_eos = true};
  std::vector<Token> tokens = generate(pair.engine, request).tokens;
  CHECK(pair.score({.tokens = tokens, .bos = true}).greedy);
  tokens.back() = (tokens.back() + 1) % end_of_text;
  CHECK_FALSE(pair.score({.tokens = tokens, .bos = true}).greedy);
}

TEST_CASE("offsets give each token's bytes") {
  Pair pair;
  const std::string text = " to é\xFF<|endoftext|>et\n";
  for (const bool bos : {false, true}) {
    const Scores scores = pair.score({.text = text, .bos = bos});
    CHECK(scores.text == text);
    std::vector<std::size_t> offsets = {0, 2, 3, 4, 5, 6, 7, 20, 22, 23};
    if (bos) offsets.insert(offsets.begin(), 0);
    CHECK(scores.offsets == offsets);
  }
}

TEST_CASE("a word's surprisal is the sum of its tokens', with the whitespace before it",
          "[device]") {
  Pair pair;
  const Scores scores = pair.score({.text = "AB CDE\n\nF\u00A0G  ", .words = true});
  std::vector<std::string> words;
  std::vector<std::size_t> spans;
  for (const Word& word : scores.words) {
    words.push_back(scores.text.substr(word.offset, word.size));
    spans.insert(spans.end(), {word.first_token, word.tokens});
  }
  CHECK(words == std::vector<std::string>{"AB", "CDE", "F", "G"});
  REQUIRE(spans == std::vector<std::size_t>{0, 2, 2, 4, 6, 3, 9, 3});
  CHECK(std::isnan(scores.words[0].surprisal_bits));
  const std::vector<float>& logprobs = scores.logprobs;
  CHECK_THAT(scores.words[1].surprisal_bits * -std::numbers::ln2,
             WithinAbs(logprobs[2] + logprobs[3] + logprobs[4] + logprobs[5], 1e-4));
  CHECK(std::isfinite(scores.words[3].surprisal_bits));
  CHECK(pair.score({.text = " \n", .words = true}).words.empty());
}

TEST_CASE("the correction moves the cost of a word's end from the next word to it", "[device]") {
  Pair pair(2);
  const Tokenizer tokenizer = pair.engine.tokenizer();
  const auto spaced = [&](Token token) { return tokenizer.decode({&token, 1})->starts_with(' '); };
  const std::vector<Token> all = *tokenizer.encode(long_text());
  for (const int stride : {context / 2, context}) {
    for (const int size : {context - 2, context - 1, context, 2 * context + 5}) {
      CAPTURE(stride, size);
      const Scores scores = pair.score({.tokens = {all.begin(), all.begin() + size},
                                        .bos = true,
                                        .stride = stride,
                                        .words = true,
                                        .word_boundary_correction = true});
      pair.check(scores, 1, stride);
      const auto chance = [&](std::size_t index, bool space) {
        return probability_of(pair.logits_before(scores.tokens, int(index), stride),
                              [&](Token t) { return t == end_of_text || spaced(t) == space; });
      };
      REQUIRE(scores.words.size() > 5);
      for (const Word& word : scores.words) {
        const std::size_t end = word.first_token + word.tokens;
        double bits = std::log2(chance(word.first_token, word.offset > 0) / chance(end, true));
        for (std::size_t i = word.first_token; i < end; ++i) {
          bits -= scores.logprobs[i] / std::numbers::ln2;
        }
        CHECK_THAT(word.surprisal_bits, WithinAbs(bits, 1e-3));
      }
    }
  }
}

TEST_CASE("a continuation is scored alone, given a context of any length", "[device]") {
  Pair pair(2);
  for (const std::string& before : {std::string("So"), long_text()}) {
    const int first = static_cast<int>(pair.engine.tokenizer().encode(before)->size());
    for (const bool bos : {false, true}) {
      const Scores scores =
          pair.score({.text = " the tide", .bos = bos, .context = before, .words = true});
      CHECK(scores.text == before + " the tide");
      pair.check(scores, first + (bos ? 1 : 0));
      CHECK(std::isnan(scores.words.end()[-3].surprisal_bits));
      CHECK_THAT((scores.words.end()[-2].surprisal_bits + scores.words.back().surprisal_bits),
                 WithinRel(-scores.logprob / std::numbers::ln2, 1e-9));
    }
    pair.check(pair.score({.context = before}), first);
  }
  CHECK(pair.warnings.empty());
}

TEST_CASE("choices that share a context compute its full pages once", "[device]") {
  for (const int batch_size : {1, 3}) {
    Pair pair(batch_size);
    for (const char* choice : {" a", " b", " c"}) {
      REQUIRE(pair.engine.submit_score({.text = choice, .context = std::string(35, 'A')}));
    }
    std::vector<std::size_t> reused;
    for (const auto& [key, completion] : drain(pair.engine)) {
      reused.push_back(completion.last.reused_tokens);
      pair.check(completion.scores.value(), 35);
    }
    CHECK(reused == std::vector<std::size_t>{0, 32, 32});
  }
}

TEST_CASE("a joining space that is missing or on the wrong side gets a notice") {
  Pair pair;
  pair.score({.text = ".", .context = "A"});
  pair.score({.text = "B", .context = "A\n"});
  pair.score({.text = "本", .context = "日"});
  CHECK(pair.warnings.empty());
  pair.score({.text = "B", .context = "A"});
  CHECK_THAT(pair.warnings, ContainsSubstring("does not start with a space"));

  // " t" is one token, but the two sides stay as they were given.
  const Scores scores = pair.score({.text = "t", .context = "A "});
  CHECK_THAT(pair.warnings, ContainsSubstring("a context ends in a space"));
  CHECK(scores.tokens.size() == 3);
  pair.check(scores, 2);
}

TEST_CASE("the scores of a long text do not depend on batch, threads or instruction set") {
  const ScoreRequest request{.text = long_text(),
                             .bos = true,
                             .stride = 7,
                             .words = true,
                             .word_boundary_correction = true};
  const Scores expected = Pair().score(request);
  for (const kernels::Kernels* kernels : cpu::usable_kernels()) {
    const ForcedIsa isa(kernels->name);
    const Scores scores = Pair(5).score(request);
    CHECK(scores.ranks == expected.ranks);
    CHECK(scores.logprob == expected.logprob);
    CHECK(scores.perplexity == expected.perplexity);
    CHECK(std::ranges::equal(scores.words, expected.words, {}, &Word::surprisal_bits,
                             &Word::surprisal_bits));
  }
}

TEST_CASE("a long text that is cancelled ends in one event", "[device]") {
  Pair pair(3);
  for (const int turns : {0, 2, 40}) {
    const RequestId id = *pair.engine.submit_score({.tokens = random_tokens(2000, 1)});
    for (int turn = 0; turn < turns; ++turn) REQUIRE(pair.engine.step({}).empty());
    pair.engine.cancel(id);
    const Completions completions = drain(pair.engine);
    REQUIRE(completions.size() == 1);
    CHECK(completions.at({id, 0}).last.finish == Finish::cancelled);
    CHECK_FALSE(completions.at({id, 0}).scores);
  }
  pair.check(pair.score({.tokens = random_tokens(50, 1)}), 1);
}

TEST_CASE("a request to score that is out of range is refused with the range") {
  Pair pair;
  const auto refusal = [&](const ScoreRequest& request) {
    return pair.engine.score(request).error().message;
  };
  CHECK_THAT(refusal({.stride = -1}), ContainsSubstring("the context, 40"));
  CHECK_THAT(refusal({.stride = context + 1}), ContainsSubstring("the context, 40"));
  CHECK_THAT(refusal({.tokens = {300}}), ContainsSubstring("0 to 299"));
  CHECK_THAT(refusal({.tokens = random_tokens(context + 1, 1), .on_logits = [](auto, auto) {}}),
             ContainsSubstring("within one context, 40 tokens"));
}

TEST_CASE("GPT-2's word surprisals are those of the correction's authors", "[real]") {
  Engine engine = open(real_model("gpt2"), {.precision = Precision::f32});
  std::istringstream file = fixture("words.txt");
  // At a text's first word, their package counts the chance of an empty text twice.
  const double twice = std::log2(1 + std::exp(engine.score({.tokens = {50256, 50256}})->logprob));
  int sentences = 0;
  for (std::string text; std::getline(file, text); ++sentences) {
    const std::vector<float> bits = read_numbers(file);
    for (const bool corrected : {false, true}) {
      const Scores scores = *engine.score(
          {.text = text, .bos = true, .words = true, .word_boundary_correction = corrected});
      REQUIRE(2 * scores.words.size() == bits.size());
      for (std::size_t i = 0; i < scores.words.size(); ++i) {
        CAPTURE(text, corrected, i);
        const double expected = bits[2 * i + corrected] - (corrected && i == 0 ? twice : 0);
        CHECK_THAT(scores.words[i].surprisal_bits, WithinAbs(expected, 0.001));
      }
    }
  }
  CHECK(sentences == 3);
}

TEST_CASE("GPT-2 scores the first passages of LAMBADA as transformers does", "[real]") {
  std::istringstream passages(read_file(shared_data("text/lambada_test.jsonl")));
  Engine engine = open(real_model("gpt2"), {.precision = Precision::f32});
  std::istringstream file = fixture("lambada.txt");
  for (int number = 0; number < 24; ++number) {
    CAPTURE(number);
    nlohmann::json passage;
    passages >> passage;
    const std::string text = passage.at("text");
    const std::size_t space = text.rfind(' ');
    const Scores scores =
        *engine.score({.text = text.substr(space), .context = text.substr(0, space)});
    const std::vector<float> expected = read_numbers(file);
    CHECK_THAT(scores.logprob, WithinAbs(expected.at(0), 0.001));
    CHECK(scores.greedy == (expected.at(1) > 0));
  }
}

TEST_CASE("GPT-2's perplexity on the start of WikiText-2 is transformers'", "[real]") {
  const std::string text = read_file(shared_data("text/wiki.test.raw"));
  std::istringstream file = fixture("wikitext.txt");
  int size = 0;
  int window = 0;
  int stride = 0;
  double perplexity = 0;
  REQUIRE(file >> size >> window >> stride >> perplexity);

  Engine engine = open(real_model("gpt2"), {.context = window, .precision = Precision::f32});
  std::vector<Token> tokens = *engine.tokenizer().encode(text);
  tokens.resize(size);
  CHECK_THAT(engine.score({.tokens = tokens, .stride = stride})->perplexity,
             WithinRel(perplexity, 0.0001));
}

}  // namespace
}  // namespace gpt2::test
