#include <string>

#include "support/test.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr EncodeOptions no_special{.special_tokens = false};

Tokenizer with_added_tokens(const std::string& entries) {
  return TokenizerFolder()
      .with_abc()
      .with("tokenizer_config.json", R"({"added_tokens_decoder":{)" + entries + "}}")
      .open();
}

TEST_CASE("added tokens from any of the three files match before BPE") {
  TokenizerFolder folder;
  SECTION("added_tokens.json") {
    folder.with_abc().with("added_tokens.json", R"({"é x":9,"bc":8})");
  }
  SECTION("tokenizer_config.json") {
    folder.with_abc().with(
        "tokenizer_config.json",
        R"({"added_tokens_decoder":{"8":{"content":"bc"},"9":{"content":"é x"}}})");
  }
  SECTION("tokenizer.json") {
    folder.with("tokenizer.json",
                abc_tokenizer_json("[]", R"([{"id":8,"content":"bc"},{"content":"é x","id":9}])"));
  }
  const Tokenizer tokenizer = folder.open();
  CHECK(tokenizer.size() == 10);
  CHECK(encode(tokenizer, "abcé xab") == Tokens{0, 8, 9, 4});
  CHECK(decode(tokenizer, {0, 8, 9, 4}) == "abcé xab");
}

TEST_CASE("the leftmost added token wins and then the longest") {
  const Tokenizer tokenizer =
      with_added_tokens(R"("8":{"content":"ca"},"9":{"content":"cabb"},"10":{"content":"abbbb"})");
  CHECK(encode(tokenizer, "cabbbb") == Tokens{9, 1, 1});
  CHECK(encode(tokenizer, "cab") == Tokens{8, 1});
}

TEST_CASE("added tokens that are not normalized are matched first") {
  const Tokenizer tokenizer =
      with_added_tokens(R"("8":{"content":"ca"},"9":{"content":"aa","normalized":false})");
  CHECK(encode(tokenizer, "caa") == Tokens{2, 9});
}

TEST_CASE("lstrip and rstrip swallow the spaces on their own side") {
  const Tokenizer tokenizer = with_added_tokens(
      R"("8":{"content":"<l>","lstrip":true},"9":{"content":"<r>","rstrip":true})");
  CHECK(encode(tokenizer, "b \n\u3000<l> b") == Tokens{1, 8, 3, 1});
  CHECK(encode(tokenizer, "b <r>\u3000\n b") == Tokens{1, 3, 9, 1});
  CHECK(encode(tokenizer, "<r>  <l>") == Tokens{9, 8});
}

TEST_CASE("a single_word token does not match inside a word") {
  const Tokenizer tokenizer = with_added_tokens(R"("8":{"content":"cc","single_word":true})");
  CHECK(encode(tokenizer, "cc bcc ccb cc") == Tokens{8, 3, 1, 2, 2, 3, 2, 2, 1, 3, 8});
}

TEST_CASE("turning special tokens off leaves the other added tokens on") {
  TokenizerFolder folder;
  folder.with_abc().with("added_tokens.json", R"({"cc":8,"bb":9})");
  SECTION("special by its flag") {
    folder.with("tokenizer_config.json", R"({"added_tokens_decoder":{
      "8":{"content":"cc","special":true},"9":{"content":"bb","special":false}}})");
  }
  SECTION("special by its role") {
    folder.with("special_tokens_map.json", R"({"pad_token":{"content":"cc"},"sep_token":null})");
  }
  SECTION("special by a list") {
    folder.with("tokenizer_config.json",
                R"({"add_bos_token":false,"additional_special_tokens":["cc"]})");
  }
  const Tokenizer tokenizer = folder.open();
  CHECK(encode(tokenizer, "ccbb") == Tokens{8, 9});
  CHECK(encode(tokenizer, "ccbb", no_special) == Tokens{2, 2, 9});
}

TEST_CASE("a prefix space goes before each stretch of text that has none") {
  TokenizerFolder folder;
  SECTION("tokenizer_config.json") {
    folder.with_abc().with("tokenizer_config.json", R"({"add_prefix_space":true})");
  }
  SECTION("tokenizer.json") {
    folder.with("tokenizer.json",
                abc_tokenizer_json(R"("add_prefix_space":false)", R"("add_prefix_space":true)"));
  }
  const Tokenizer tokenizer = folder.open();
  CHECK(encode(tokenizer, "a<|endoftext|>a<|endoftext|> a") == Tokens{6, 7, 6, 7, 6});
  CHECK(encode(tokenizer, "").empty());
}

TEST_CASE("the end of a text is the eos_token where one is named") {
  TokenizerFolder folder;
  CHECK(end_tokens(folder.with_abc().open()) == Tokens{7});
  folder.with("added_tokens.json", R"({"</s>":8})");
  CHECK(end_tokens(folder.with("special_tokens_map.json", R"({"eos_token":"</s>"})").open()) ==
        Tokens{8});
  CHECK(end_tokens(folder.with("special_tokens_map.json", R"({"eos_token":"<new>"})").open()) ==
        Tokens{9});
}

TEST_CASE("an added token that is in the vocabulary keeps its id there") {
  const Tokenizer tokenizer = with_added_tokens(R"("8":{"content":"ab"})");
  CHECK(encode(tokenizer, "abc") == Tokens{4, 2});
  CHECK(tokenizer.size() == 8);
}

TEST_CASE("an added token may not take the id of another token") {
  CHECK_THAT(TokenizerFolder().with_abc().with("added_tokens.json", R"({"<pad>":5})").refusal(),
             ContainsSubstring("added_tokens.json gives the token \"<pad>\" the id 5"));
}

}  // namespace
}  // namespace gpt2::test
