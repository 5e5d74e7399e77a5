// Every kind of tokenizer. The folders and their ids come from make_tokenizer_fixtures.py.
#include <algorithm>
#include <numeric>
#include <random>
#include <string>

#include "formats/files/files.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"
#include "text/tokenizer_folder.hpp"
#include "text/windows.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

std::string repeated(std::string_view part, std::size_t times) {
  std::string text;
  for (std::size_t i = 0; i < times; ++i) text += part;
  return text;
}

TEST_CASE("each folder that transformers wrote gives its ids, as does its tokenizer.bin") {
  for (const auto& [name, record] : recorded().at("folders").items()) {
    CAPTURE(name);
    TokenizerFolder folder;
    const Tokenizer tokenizer = folder.with_recorded(name).open();
    const Tokenizer table = TokenizerFolder().with("tokenizer.bin", folder.table()).open();
    for (std::size_t i = 0; i < recorded().at("texts").size(); ++i) {
      const auto text = recorded().at("texts")[i].get<std::string>();
      CHECK(encode(tokenizer, text) == record.at("ids")[i].get<Tokens>());
      CHECK(encode(table, text) == record.at("ids")[i].get<Tokens>());
    }
    Tokens all(tokenizer.size());
    std::iota(all.begin(), all.end(), 0);
    CHECK(decode(table, all) == decode(tokenizer, all));
    CHECK(table.start_token() == tokenizer.start_token());
    CHECK(end_tokens(table) == end_tokens(tokenizer));
  }
}

TEST_CASE("each kind of tokenizer loads within its memory bound") {
  TokenizerFolder folder;
  folder.with_recorded(GENERATE("gpt2", "roles in the map", "korean", "chinese", "vocab.txt"));
  const auto files = open_folder(folder.path());
  const HeapWatch watch;
  const formats::TokenizerFiles tokenizer(*files);
  CHECK(tokenizer.read().codec->size() > 0);
  CHECK(std::uint64_t(HeapWatch::peak_bytes()) <= tokenizer.memory_bound());
}

TEST_CASE("WordPiece decodes without marks, and without spaces where Chinese has none") {
  const Tokenizer tokenizer = TokenizerFolder().with_recorded("vocab.txt").open();
  for (const char* text :
       {"一天，小猫在家。", "the old map showed", "小猫road2024在家", "don't (old), it's!"}) {
    CHECK(decode(tokenizer, encode(tokenizer, text, {.whole_text = false})) == text);
  }
  CHECK(decode(tokenizer, encode(tokenizer, "The\n MAP")) == "[CLS] the map [SEP]");
  CHECK(tokenizer.bytes(encode(tokenizer, "map")[1]) == " map");
  CHECK(tokenizer.bytes(encode(tokenizer, "猫")[1]) == "猫");
  CHECK(tokenizer.start_token() == 2);
  CHECK(end_tokens(tokenizer) == Tokens{3});
}

TEST_CASE("a vocab.txt may have CRLF, blank lines and a token twice, and needs no config") {
  TokenizerFolder folder;
  folder.with("vocab.txt", "\xEF\xBB\xBF[UNK]\r\n[CLS]\r\n[SEP]\r\na\r\n\u2028\r\n##b\r\na\r\n");
  CHECK(encode(folder.open(), "AB c") == Tokens{1, 6, 5, 0, 2});
}

TEST_CASE("Metaspace BPE decodes to its text, without the space that it put first") {
  TokenizerFolder folder;
  folder.with_recorded(GENERATE("korean", "metaspace first", "metaspace never", "byte fallback"));
  const Tokenizer tokenizer = folder.open();
  const std::string text = "안녕 하세요  한국어 Hello";
  CHECK(decode(tokenizer, encode(tokenizer, text)) == text);
  CHECK(end_tokens(tokenizer) == Tokens{1});
}

TEST_CASE("a tokenizer.json alone is followed as it is written") {
  const std::string name = GENERATE("korean", "nfc", "digits", "wordpiece");
  TokenizerFolder folder;
  std::filesystem::remove(folder.with_recorded(name).path() / "tokenizer_config.json");
  CHECK(encode(folder.open(), recorded().at("texts")[3].get<std::string>()) ==
        recorded().at("folders").at(name).at("ids")[3].get<Tokens>());
}

TEST_CASE("NFKC leaves alone the characters that the tokenizers library does not know") {
  const Tokenizer tokenizer = TokenizerFolder().with_recorded("nfkc lowercase").open();
  CHECK(decode(tokenizer, encode(tokenizer, "\u337B\u32FF")) == "平成\u32FF");
}

TEST_CASE("bytes that are not UTF-8 pass through every kind of tokenizer") {
  const std::string name = GENERATE("nfkc lowercase", "korean", "byte fallback", "chinese");
  const Tokenizer tokenizer = TokenizerFolder().with_recorded(name).open();
  std::mt19937 random(5);
  std::string bytes(3000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  CHECK_FALSE(decode(tokenizer, encode(tokenizer, bytes)).empty());
  if (name == "nfkc lowercase")
    CHECK(decode(tokenizer, encode(tokenizer, "A\xFF\xC3")) == "a\xFF\xC3");
}

TEST_CASE("a long text gives the tokens of its sentences, whatever the windows") {
  TokenizerFolder folder;
  folder.with_recorded(GENERATE("nfkc lowercase", "prefix space", "korean", "chinese"));
  const Tokenizer tokenizer = folder.open();
  const std::string sentence = " The old 小猫在家。 안녕 Café";
  const Tokens once = encode(tokenizer, sentence, {.whole_text = false});
  Tokens expected;
  for (int i = 0; i < 2000; ++i) expected.insert(expected.end(), once.begin(), once.end());
  CHECK((encode(tokenizer, repeated(sentence, 2000), {.whole_text = false}) == expected));
}

TEST_CASE("a word of any length is merged in little memory beside its tokens") {
  const Tokenizer tokenizer = TokenizerFolder()
                                  .with("vocab.json", R"({"a":0,"aa":1,"aaaa":2,"aaaaaaaa":3})")
                                  .with("merges.txt", "a a\naa aa\naaaa aaaa\n")
                                  .open();
  const std::string word(400'000, 'a');
  const HeapWatch watch;
  const Tokens tokens = encode(tokenizer, word);
  CHECK(HeapWatch::peak_bytes() < (1 << 20) + 3 * std::ssize(tokens) * 4);
  CHECK(std::ranges::count(tokens, 3) == 50'000);
}

/// Pairs up a run of "a" from its start, as BPE does. Any other byte is a token.
void encode_pairs(std::string_view text, Tokens& tokens) {
  while (!text.empty()) {
    tokens.push_back(text.starts_with("aa") ? 0 : text[0]);
    text.remove_prefix(tokens.back() == 0 ? 2 : 1);
  }
}

TEST_CASE("windows are small, and hold a run that cannot be cut whole") {
  const std::size_t run = GENERATE(0, 3001, 100'001);
  const std::string text =
      repeated("xaay", 7500) + std::string(run, 'a') + repeated("xaay", 30'000);
  Tokens expected;
  encode_pairs(text, expected);
  Tokens tokens;
  std::size_t largest = 0;
  const auto watched = [&](std::string_view window, Tokens& into) {
    largest = std::max(largest, window.size());
    encode_pairs(window, into);
  };
  text::encode_in_windows(text, watched, tokens);
  CHECK((tokens == expected));
  CHECK(largest < run + 70'000);
}

TEST_CASE("a cut that text beyond its margin undoes is dropped") {
  // As in WordPiece, one "?" anywhere makes the whole word unknown.
  const auto encode_word = [](std::string_view text, Tokens& tokens) {
    if (text.find('?') != std::string_view::npos) return tokens.push_back(0);
    tokens.insert(tokens.end(), text.begin(), text.end());
  };
  std::string text(150'000, 'x');
  text[80'000] = '?';
  Tokens tokens;
  text::encode_in_windows(text, encode_word, tokens);
  CHECK(tokens == Tokens{0});
}

TEST_CASE("a run that cannot be cut works a million times, and is refused beyond the limit") {
  Tokens tokens;
  text::encode_in_windows(std::string(1'000'000, 'a'), encode_pairs, tokens);
  CHECK(tokens.size() == 500'000);

  const auto refused =
      TokenizerFolder().with_recorded("chinese").open().encode(std::string(10 << 20, ' '));
  REQUIRE_FALSE(refused);
  CHECK(refused.error().code == ErrorCode::invalid_input);
  CHECK_THAT(refused.error().message, ContainsSubstring("limit of 1048576 bytes"));
}

}  // namespace
}  // namespace gpt2::test
