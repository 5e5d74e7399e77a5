#include "formats/vocabulary/tokenizer_table.hpp"

#include <array>
#include <random>

#include "support/test.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

TEST_CASE("a tokenizer.bin tokenizes as the files that it was made from") {
  TokenizerFolder source;
  const std::string prefix = GENERATE("false", "true");
  source.with_abc()
      .with("merges.txt", "a b\nab c\nĠ a\na b\n")
      .with("tokenizer_config.json", R"({"add_prefix_space":)" + prefix + R"(,
        "unk_token":"<u>","eos_token":"<e>","added_tokens_decoder":{
        "8":{"content":"<l>","lstrip":true},"9":{"content":"<r>","rstrip":true},
        "10":{"content":"ca","single_word":true},"11":{"content":"c<","normalized":true},
        "12":{"content":"<u>"},"15":{"content":"<e>","special":true}}})");
  const Tokenizer expected = source.open();
  const Tokenizer actual = TokenizerFolder().with("tokenizer.bin", source.table()).open();

  CHECK(actual.size() == 16);
  CHECK(end_tokens(actual) == Tokens{15});
  constexpr std::array pieces = {"a", "b", "c", " ", "x", "<l>", "<r>", "<e>", "<|endoftext|>"};
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string text;
    while (random() % 12 != 0) text += pieces[random() % pieces.size()];
    const EncodeOptions options{.special_tokens = round % 2 == 0};
    const Tokens tokens = encode(expected, text, options);
    REQUIRE(encode(actual, text, options) == tokens);
    REQUIRE(decode(actual, tokens) == decode(expected, tokens));
  }
}

TEST_CASE("a tokenizer.bin that is cut off or names a missing token is refused") {
  std::string table = TokenizerFolder().with_abc().table();
  for (std::size_t size = 0; size<table.size(); size += size> 30 && size < 1000 ? 50 : 1) {
    CHECK_THAT(TokenizerFolder().with("tokenizer.bin", table.substr(0, size)).refusal(),
               ContainsSubstring("tokenizer.bin"));
  }
  constexpr std::size_t counts_and_recipe = 12 + 13;
  table[counts_and_recipe + 256 * sizeof(Token)] = 8;
  CHECK_THAT(TokenizerFolder().with("tokenizer.bin", table).refusal(),
             ContainsSubstring("a token that it does not have"));
}

}  // namespace
}  // namespace gpt2::test
