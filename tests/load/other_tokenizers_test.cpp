// A request's controls, with tokenizers that spell spaces otherwise than GPT-2's does.
#include <cmath>
#include <string>
#include <vector>

#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

/// Both vocabularies have these ids.
enum : Token { end = 2, the, cat, plural, sat, comma, dog };

class WordModel : public ModelFolder {
 public:
  explicit WordModel(bool wordpiece)
      : ModelFolder({.layers = 1, .config = {{"bos_token_id", ""}, {"eos_token_id", ""}}}) {
    if (wordpiece) {
      write_file(path() / "vocab.txt", "[UNK]\n[CLS]\n[SEP]\nthe\ncat\n##s\nsat\n,\ndog\nca\n");
      write_file(path() / "tokenizer_config.json", R"({"tokenizer_class":"BertTokenizer"})");
      return;
    }
    write_file(path() / "tokenizer.json", R"({"pre_tokenizer":{"type":"Metaspace"},
      "model":{"type":"BPE","unk_token":"<unk>","ignore_merges":true,"merges":[],"vocab":{"<unk>":0,
      "<s>":1,"</s>":2,"▁the":3,"▁cat":4,"s":5,"▁sat":6,",":7,"▁dog":8,"▁ca":9}}})");
    write_file(path() / "tokenizer_config.json", R"({"bos_token":"<s>","eos_token":"</s>"})");
  }
};

/// The model wants `tokens`, and takes "dog" wherever it may not have the next of them.
Completion wanting(Engine& engine, const std::vector<Token>& tokens, Request request) {
  std::size_t prompt = 0;
  request.temperature = 0;
  request.on_logits = [&](std::span<const Token> in_view, std::span<float> logits) {
    if (prompt == 0) prompt = in_view.size();
    const std::size_t next = in_view.size() - prompt;
    logits[dog] += 500;
    logits[next < tokens.size() ? tokens[next] : end] += 1000;
  };
  return generate(engine, request);
}

TEST_CASE("stops, bans and word ends hold with WordPiece and Metaspace") {
  const WordModel folder(GENERATE(true, false));
  Engine engine = open(folder.path());
  const std::vector<Token> text = {cat, plural, comma, the, cat, sat};
  CHECK(wanting(engine, text, {.prompt = "the"}).text == " cats, the cat sat");
  CHECK(wanting(engine, text, {.prompt = "the", .stop = {"s, the"}}).text == " cat");
  CHECK(wanting(engine, text, {.prompt = "the", .end_at_word = true}).text == " cats");
  CHECK(wanting(engine, {sat, the}, {.prompt = "the cat", .ban = {"Sat"}}).text.find("sat") ==
        std::string::npos);
  CHECK(wanting(engine, {cat, sat}, {.ban = {"cat sat"}}).text.find("cat sat") ==
        std::string::npos);
}

TEST_CASE(
    "healing finishes an open word, and leaves a finished one, with WordPiece and Metaspace") {
  const bool wordpiece = GENERATE(true, false);
  const WordModel folder(wordpiece);
  Engine engine = open(folder.path());
  const Completion healed = wanting(engine, {cat, sat}, {.prompt = "the ca", .heal = true});
  CHECK(healed.text == "t sat");
  CHECK(healed.last.healed_tokens == 1);
  for (const char* prompt : {"the ca ", "the ca\n", "the ca\r\n", "the ca\t"}) {
    CAPTURE(wordpiece, prompt);
    CHECK(wanting(engine, {sat}, {.prompt = prompt, .heal = true}).last.healed_tokens == 0);
  }
}

TEST_CASE("choices and word surprisal follow the words with WordPiece and Metaspace") {
  const WordModel folder(GENERATE(true, false));
  Engine engine = open(folder.path(), {.precision = Precision::f32});
  const Completion chosen = generate(engine, {.prompt = "the", .choices = {" cat sat", " dog"}});
  REQUIRE(chosen.last.choice);
  CHECK(chosen.text == (*chosen.last.choice == 0 ? " cat sat" : " dog"));
  CHECK(chosen.tokens ==
        (*chosen.last.choice == 0 ? std::vector<Token>{cat, sat} : std::vector<Token>{dog}));

  const auto scores = engine.score({.text = "the cat sat", .bos = true, .words = true});
  REQUIRE(scores);
  std::vector<std::string> words;
  for (const Word& word : scores->words) {
    words.push_back(scores->text.substr(word.offset, word.size));
    CHECK(word.tokens == 1);
    CHECK(std::abs(word.surprisal_bits * std::log(2) + scores->logprobs[word.first_token]) < 1e-5);
  }
  CHECK(words == std::vector<std::string>{"the", "cat", "sat"});
}

}  // namespace
}  // namespace gpt2::test
