#include <algorithm>
#include <future>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "support/test.hpp"
#include "support/tiny_model.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;
using Pair = std::pair<std::string, std::string>;

/// BPE by its definition, on strings.
std::vector<std::string> merge_plainly(std::string_view word, const std::vector<Pair>& merges) {
  std::vector<std::string> parts;
  for (const char letter : word) parts.emplace_back(1, letter);
  for (auto merge = merges.begin(); merge != merges.end();) {
    const auto left = std::adjacent_find(parts.begin(), parts.end(), [&](auto& a, auto& b) {
      return a == merge->first && b == merge->second;
    });
    if (left == parts.end()) {
      ++merge;
    } else {
      *left += left[1];
      parts.erase(left + 1);
      merge = merges.begin();
    }
  }
  return parts;
}

Tokenizer tiny_tokenizer() {
  const TempDir folder;
  write_model(folder.path(), {});
  return open_tokenizer(folder.path());
}

TEST_CASE("merges go by rank even where the whole word is a token") {
  const Tokenizer tokenizer =
      TokenizerFolder()
          .with("vocab.json", R"({"a":0,"b":1,"c":2,"bc":3,"ab":4,"abc":5})")
          .with("merges.txt", "b c\na b\nab c\n")
          .open();
  CHECK(encode(tokenizer, "abc") == Tokens{0, 3});
}

TEST_CASE("any merges in any order give what the definition of BPE gives") {
  std::mt19937 random(2);
  for (int round = 0; round < 30; ++round) {
    std::vector<std::string> tokens = {"a", "b", "c"};
    std::vector<Pair> merges;
    while (merges.size() < 20) {
      Pair pair;
      pair.first = tokens[random() % tokens.size()];
      pair.second = tokens[random() % tokens.size()];
      const std::string joined = pair.first + pair.second;
      if (joined.size() > 5 || std::count(merges.begin(), merges.end(), pair) > 0) continue;
      if (std::count(tokens.begin(), tokens.end(), joined) == 0) tokens.push_back(joined);
      merges.push_back(pair);
    }
    std::shuffle(merges.begin(), merges.end(), random);

    std::string vocab_json = R"({"-":0)";
    for (std::size_t i = 0; i < tokens.size(); ++i) {
      vocab_json.append(",\"").append(tokens[i]).append("\":").append(std::to_string(i + 1));
    }
    std::string merges_txt;
    for (const auto& [left, right] : merges) merges_txt.append(left + " ").append(right + "\n");
    const Tokenizer tokenizer = TokenizerFolder()
                                    .with("vocab.json", vocab_json + "}")
                                    .with("merges.txt", merges_txt)
                                    .open();

    // One text of many words, so that some of them repeat.
    std::string text;
    Tokens expected;
    for (int count = 0; count < 100; ++count) {
      std::string word(1 + random() % (count % 2 == 0 ? 4 : 30), '\0');
      for (char& letter : word) letter = "abc"[random() % 3];
      for (const std::string& part : merge_plainly(word, merges)) {
        expected.push_back(
            Token(std::find(tokens.begin(), tokens.end(), part) - tokens.begin() + 1));
      }
      text += word + "-";
      expected.push_back(0);
    }
    REQUIRE(encode(tokenizer, text) == expected);
  }
}

TEST_CASE("any bytes decode back unchanged") {
  const Tokenizer tokenizer = tiny_tokenizer();
  const std::vector<std::string> pieces = {" ", "\n", "'s", "ab", "日", "🤗", "<|endoftext|>"};
  std::mt19937 random(3);
  for (int round = 0; round < 1000; ++round) {
    std::string text;
    for (auto count = random() % 30; count > 0; --count) {
      text += random() % 2 == 0 ? pieces[random() % pieces.size()] : std::string(1, char(random()));
    }
    REQUIRE(decode(tokenizer, encode(tokenizer, text, {.special_tokens = round % 2 == 0})) == text);
  }
}

TEST_CASE("one letter a million times is merged from the left") {
  const Tokenizer tokenizer = TokenizerFolder()
                                  .with("vocab.json", R"({"a":0,"aa":1,"aaaa":2})")
                                  .with("merges.txt", "a a\naa aa\n")
                                  .open();
  Tokens expected(250'000, 2);
  expected.insert(expected.end(), {1, 0});
  CHECK((encode(tokenizer, std::string(1'000'003, 'a')) == expected));
}

TEST_CASE("threads may share a tokenizer") {
  const Tokenizer tokenizer = TokenizerFolder().with_abc().open();
  std::string text;
  Tokens expected;
  for (int count = 0; count < 2000; ++count) {
    text += "abc a<|endoftext|>";
    expected.insert(expected.end(), {5, 6, 7});
  }
  std::vector<std::future<Result<Tokens>>> results(4);
  for (auto& result : results) {
    result = std::async(std::launch::async, [&] { return tokenizer.encode(text); });
  }
  for (auto& result : results) {
    const Result<Tokens> tokens = result.get();
    CHECK((tokens && *tokens == expected));
  }
}

TEST_CASE("a byte without a token becomes the unknown token") {
  TokenizerFolder folder;
  SECTION("named in tokenizer_config.json") {
    folder.with_abc().with("tokenizer_config.json", R"({"unk_token":"<|endoftext|>"})");
  }
  SECTION("named in tokenizer.json") {
    folder.with("tokenizer.json",
                abc_tokenizer_json(R"("unk_token":null)", R"("unk_token":"<|endoftext|>")"));
  }
  CHECK(encode(folder.open(), "abéab") == Tokens{4, 7, 7, 4});
}

TEST_CASE("a byte without a token is an error where no unknown token is named") {
  const Result<Tokens> tokens = TokenizerFolder().with_abc().open().encode("abz");
  REQUIRE_FALSE(tokens);
  CHECK(tokens.error().code == ErrorCode::invalid_input);
  CHECK_THAT(tokens.error().message, ContainsSubstring("0x7A"));
}

TEST_CASE("a real vocabulary without byte coverage gives transformers' ids") {
  const Tokenizer tokenizer = open_tokenizer(shared_data("hf-tiny"));
  CHECK(tokenizer.size() == 21);
  CHECK(encode(tokenizer, "lower newer") == Tokens{0, 1, 2, 15, 10, 9, 3, 2, 15});
  CHECK(encode(tokenizer, " lower<unk>") == Tokens{14, 15, 19});
  CHECK(encode(tokenizer, "low!") == Tokens{0, 1, 2, 19});  // transformers 5 drops the "!".
}

TEST_CASE("decoding refuses an id out of range and names the range") {
  const Token token = GENERATE(-1, 8);
  const Result<std::string> text = TokenizerFolder().with_abc().open().decode(Tokens{0, token});
  REQUIRE_FALSE(text);
  CHECK(text.error().code == ErrorCode::invalid_input);
  CHECK_THAT(text.error().message,
             ContainsSubstring("token " + std::to_string(token)) && ContainsSubstring("0 to 7"));
}

}  // namespace
}  // namespace gpt2::test
