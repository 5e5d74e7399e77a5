#include <string>
#include <utility>
#include <vector>

#include "formats/vocabulary/tokenizer_config.hpp"
#include "support/test.hpp"
#include "text/codec.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr std::string_view string_merges = R"(["a b","ab c","Ġ a"])";

std::string tokenizer_refusal(std::string_view file, std::string_view bytes) {
  return TokenizerFolder().with_abc().with(file, bytes).refusal();
}

std::string as_notepad_saves(std::string_view text) {
  std::string saved = "\xEF\xBB\xBF";
  for (const char byte : text) saved += byte == '\n' ? "\r\n" : std::string(1, byte);
  return saved;
}

TEST_CASE("every layout of the tokenizer's files gives the same tokens") {
  TokenizerFolder folder;
  SECTION("vocab.json and merges.txt") { folder.with_abc(); }
  SECTION("OpenAI's names") {
    folder.with("encoder.json", abc_vocabulary).with("vocab.bpe", abc_merges);
  }
  SECTION("merges without a header or a last line end") {
    folder.with_abc().with("merges.txt", "a b\n\nab c\nĠ a");
  }
  SECTION("a byte-order mark and CRLF") {
    folder.with("vocab.json", as_notepad_saves(abc_vocabulary))
        .with("merges.txt", as_notepad_saves(abc_merges))
        .with("tokenizer_config.json", as_notepad_saves("{\n}\n"));
  }
  SECTION("tokenizer.json") { folder.with("tokenizer.json", abc_tokenizer_json()); }
  SECTION("tokenizer.json with a byte-order mark and CRLF") {
    folder.with("tokenizer.json", as_notepad_saves(abc_tokenizer_json()));
  }
  SECTION("tokenizer.json with pairs") {
    folder.with("tokenizer.json",
                abc_tokenizer_json(string_merges, R"([["a","b"],["ab","c"],["Ġ","a"]])"));
  }
  SECTION("tokenizer.json with sorted keys and sequences") {
    folder.with("tokenizer.json", R"({"model":{"merges":["a b","ab c","Ġ a"],"vocab":)" +
                                      std::string(abc_vocabulary) + R"(},
      "normalizer":{"normalizers":[],"type":"Sequence"},
      "pre_tokenizer":{"pretokenizers":[{"type":"ByteLevel"}],"type":"Sequence"}})");
  }
  SECTION("tokenizer.json beside an older vocabulary") {
    folder.with_abc().with("vocab.json", R"({"a":1})").with("tokenizer.json", abc_tokenizer_json());
  }
  const Tokenizer tokenizer = folder.open();
  CHECK(tokenizer.size() == 8);
  CHECK(encode(tokenizer, "abc a ab<|endoftext|>") == Tokens{5, 6, 3, 4, 7});
}

TEST_CASE("a merge may start with a hash sign") {
  TokenizerFolder folder;
  folder.with("vocab.json", R"({"#":0,"##":1,"####":2})").with("merges.txt", "# #\n## ##\n");
  CHECK(encode(folder.open(), "######") == Tokens{2, 1});
}

TEST_CASE("an id that no token has decodes to nothing") {
  TokenizerFolder folder;
  folder.with("vocab.json", R"({"a":0,"<|endoftext|>":50256})").with("merges.txt", "#version: 0.2");
  const Tokenizer tokenizer = folder.open();
  CHECK(tokenizer.size() == 50257);
  CHECK(decode(tokenizer, {0, 1, 50256}) == "a<|endoftext|>");
}

TEST_CASE("a token outside the byte alphabet stands for its own text") {
  TokenizerFolder folder;
  folder.with("vocab.json", R"({" ":0,"Ġ":1,"日":2})").with("merges.txt", "#version: 0.2");
  const Tokenizer tokenizer = folder.open();
  CHECK(encode(tokenizer, " ") == Tokens{1});
  CHECK(decode(tokenizer, {0, 1, 2}) == "  日");
}

TEST_CASE("a missing tokenizer file is named") {
  CHECK_THAT(TokenizerFolder().refusal(), ContainsSubstring("has no tokenizer"));
  CHECK_THAT(TokenizerFolder().with("vocab.json", abc_vocabulary).refusal(),
             ContainsSubstring("no merges.txt"));
  CHECK_THAT(TokenizerFolder().with("vocab.bpe", abc_merges).refusal(),
             ContainsSubstring("no encoder.json"));
}

TEST_CASE("a setting of tokenizer.json that cannot be honoured is refused by name") {
  struct Change {
    std::string_view original;
    std::string replacement;
    std::string named;
  };
  const std::string rules =
      R"({"type":"Precompiled","precompiled_charsmap":")" + std::string(300'000, 'A') + "\"}";
  for (const Change& change : std::vector<Change>{
           {"null", R"({"type":"Sequence","normalizers":[{"type":"Novel"}]})",
            "normalizer \"Novel\""},
           {"null", rules, "normalizer \"Precompiled\""},
           {"null", R"({"type":"NFC","strict":true})", "normalizer.strict"},
           {"null", R"({"type":"Replace","pattern":{"Regex":"a+"},"content":""})",
            "regular expression"},
           {"ByteLevel", "Split", "pre-tokenizer \"Split\""},
           {"pre_tokenizer", "unused", "ByteLevel"},
           {R"("added_tokens":[])", R"("extra":1)", "\"extra\""},
           {"[]", R"([{"id":8,"content":"x","greedy":true}])", "\"greedy\""},
           {R"(processor":{"type":"ByteLevel)", R"(processor":{"type":"Novel)",
            "post-processor \"Novel\""},
           {R"(decoder":{"type":"ByteLevel)", R"(decoder":{"type":"CTC)", "decoder \"CTC\""},
           {"BPE", "WordLevel", "\"WordLevel\""},
           {abc_vocabulary, R"([["a",-1.5]])", "\"Unigram\""},
           {R"(dropout":null)", R"(dropout":0.1)", "dropout"},
           {R"(suffix":")", R"(suffix":"</w>)", "word_suffix"},
           {"ignore_merges", "novel", "model.novel"}}) {
    CHECK_THAT(tokenizer_refusal("tokenizer.json",
                                 abc_tokenizer_json(change.original, change.replacement)),
               ContainsSubstring(change.named));
  }
}

TEST_CASE("a setting or a class beside the vocabulary that is not known is refused by name") {
  const auto [settings, named] = GENERATE(
      std::pair(R"({"tokenizer_class":"CpmTokenizer"})", "\"CpmTokenizer\""),
      std::pair(R"({"auto_map":{"AutoTokenizer":["own.Tokenizer",null]}})", "\"auto_map\""),
      std::pair(R"({"do_basic_tokenize":false})", "\"do_basic_tokenize\""),
      std::pair(R"({"sp_model_kwargs":{"enable_sampling":true}})", "\"sp_model_kwargs\""));
  CHECK_THAT(tokenizer_refusal("tokenizer_config.json", settings), ContainsSubstring(named));
  CHECK_THAT(tokenizer_refusal("config.json", R"({"tokenizer_class":"OwnTokenizer"})"),
             ContainsSubstring("\"OwnTokenizer\""));
}

TEST_CASE("the settings that ordinary folders have change nothing") {
  TokenizerFolder folder;
  folder.with_abc().with("tokenizer_config.json", R"({"model_max_length":1e30,"errors":"replace",
    "name_or_path":"gpt2","special_tokens_map_file":null,"padding_side":"left","max_len":1024,
    "clean_up_tokenization_spaces":true,"chat_template":"{{ x }}","do_lower_case":true,
    "never_split":null,"do_basic_tokenize":true,"sp_model_kwargs":{},"extra_special_tokens":{},
    "tokenizer_class":"GPT2TokenizerFast","eos_token":{"__type":"AddedToken","content":"<|endoftext|>"}})");
  CHECK(encode(folder.open(), "abc<|endoftext|>") == Tokens{5, 7});
}

TEST_CASE("a tokenizer's file that is named is the one that is read") {
  TokenizerFolder folder;
  folder.with("tokenizer.json", abc_tokenizer_json(R"("a":0,"b":1)", R"("a":1,"b":0)"));
  const auto named = [&](const char* file) {
    return encode(open_tokenizer(folder.path() / file), "ba");
  };
  folder.with_abc();
  CHECK(encode(folder.open(), "ba") == Tokens{0, 1});
  CHECK(named("vocab.json") == Tokens{1, 0});
  CHECK(named("merges.txt") == Tokens{1, 0});

  // These tokens belong to the folder's own tokenizer.
  folder.with("added_tokens.json", R"({"ba":8})");
  CHECK(named("added_tokens.json") == Tokens{8});
  for (const char* file : {"aitextgen.tokenizer.json", "mine.json"}) {
    folder.with(file, abc_tokenizer_json());
    CHECK(named(file) == Tokens{1, 0});
  }
  folder.with("my-vocab.json", R"({"a":0,"b":1,"ba":2})").with("my-merges.txt", "b a\n");
  CHECK(named("my-vocab.json") == Tokens{2});
  folder.with("words.txt", "[UNK]\n[CLS]\n[SEP]\nba\n");
  CHECK(named("words.txt") == Tokens{1, 3, 2});

  const auto other = Tokenizer::open(folder.with("notes.txt", "mine").path() / "notes.txt");
  REQUIRE_FALSE(other);
  CHECK_THAT(other.error().message, ContainsSubstring("notes.txt is neither"));
}

TEST_CASE("a tokenizer file cut off at any byte is refused by name") {
  const std::string_view merges = abc_merges.substr(0, abc_merges.size() - 1);
  for (const auto& [file, whole] : {std::pair("merges.txt", std::string(merges)),
                                    std::pair("vocab.json", std::string(abc_vocabulary)),
                                    std::pair("tokenizer.json", abc_tokenizer_json())}) {
    TokenizerFolder folder;
    folder.with_abc();
    for (std::size_t size = 0; size < whole.size(); ++size) {
      CAPTURE(size);
      CHECK_THAT(folder.with(file, whole.substr(0, size)).refusal(),
                 ContainsSubstring(file) && ContainsSubstring(size > 0 ? "cut off" : "empty"));
    }
  }
}

TEST_CASE("cut-off merges are noticed where ids are not in the order of merging") {
  std::string vocabulary = R"({"AA":1000)";
  int id = 0;
  for (char left = 'A'; left <= 'Z'; ++left) {
    vocabulary += std::string{',', '"', left, '"', ':'} + std::to_string(id++);
    for (char right = 'B'; right <= 'Z'; ++right) {
      vocabulary += std::string{',', '"', left, right, '"', ':'} + std::to_string(id++);
    }
  }
  CHECK_THAT(
      TokenizerFolder().with("vocab.json", vocabulary + "}").with("merges.txt", "A A\n").refusal(),
      ContainsSubstring("merges.txt is cut off"));
}

TEST_CASE("a Git LFS pointer in place of a tokenizer file is called that") {
  const std::string file = GENERATE("vocab.json", "merges.txt", "tokenizer.json");
  CHECK_THAT(tokenizer_refusal(file, "version https://git-lfs.github.com/spec/v1\nsize 456318\n"),
             ContainsSubstring(file + " is a Git LFS pointer"));
}

TEST_CASE("merges from another model are refused with the token that is lacking") {
  CHECK_THAT(tokenizer_refusal("merges.txt", "a b\nb c\n"),
             ContainsSubstring("merges.txt") && ContainsSubstring("merge 2") &&
                 ContainsSubstring("\"bc\"") && ContainsSubstring("vocab.json lacks"));
}

TEST_CASE("a merge must be two tokens") {
  CHECK_THAT(tokenizer_refusal("merges.txt", "a b c\n"),
             ContainsSubstring("merge 1 is not two tokens"));
  const char* merges =
      GENERATE(R"([["a"]])", R"([["a"],["a","b"]])", R"([["a","b","c"]])", R"([[1,2]])");
  CHECK_THAT(tokenizer_refusal("tokenizer.json", abc_tokenizer_json(string_merges, merges)),
             ContainsSubstring("is not two tokens"));
}

TEST_CASE("a vocabulary must give each token one id of its own") {
  CHECK_THAT(tokenizer_refusal("vocab.json", R"({"a":0,"b":0})"),
             ContainsSubstring("another token has"));
  CHECK_THAT(tokenizer_refusal("vocab.json", R"({"a":0,"a":1})"), ContainsSubstring("\"a\" twice"));
  CHECK_THAT(tokenizer_refusal("vocab.json", R"({"a":"0"})"),
             ContainsSubstring("not a whole number"));
  CHECK_THAT(tokenizer_refusal("vocab.json", R"({"a":-1})"), ContainsSubstring("the id -1"));
  CHECK_THAT(tokenizer_refusal("vocab.json", R"({"a":{"b":0}})"),
             ContainsSubstring("not a vocabulary"));
  CHECK_THAT(TokenizerFolder().with("vocab.json", "{}").with("merges.txt", "#version").refusal(),
             ContainsSubstring("no token for any byte"));
}

TEST_CASE("a tokenizer setting of the wrong type is named") {
  CHECK_THAT(tokenizer_refusal("tokenizer_config.json", R"({"add_prefix_space":"yes"})"),
             ContainsSubstring("tokenizer_config.json sets \"add_prefix_space\" to \"yes\""));
  CHECK_THAT(
      tokenizer_refusal("tokenizer_config.json", R"({"added_tokens_decoder":{"x":{"a":1}}})"),
      ContainsSubstring("\"x\", which is not a token id"));
  CHECK_THAT(tokenizer_refusal("added_tokens.json", R"({"<pad>":null})"),
             ContainsSubstring("not a token id"));
}

TEST_CASE("a tokenizer file beyond a limit is refused with the limit") {
  const std::string too_long = R"({")" + std::string(text::max_token_bytes + 1, 'a') + R"(":8})";
  CHECK_THAT(tokenizer_refusal("vocab.json", too_long), ContainsSubstring("limit of 1024 bytes"));
  CHECK_THAT(tokenizer_refusal("added_tokens.json", too_long),
             ContainsSubstring("limit of 1024 bytes"));
  CHECK_THAT(tokenizer_refusal("vocab.json", R"({"a":4000000000})"),
             ContainsSubstring("0 to 65535"));
  CHECK_THAT(tokenizer_refusal("merges.txt", std::string(40'000, 'a')),
             ContainsSubstring("line longer"));

  std::string merges = "a b";
  std::string roles = R"({"additional_special_tokens":["a")";
  for (int count = 0; count < 5000; ++count) {
    merges += "\na b";
    roles += R"(,"a")";
  }
  CHECK(TokenizerFolder().with_abc().with("merges.txt", merges + "\nab c\nĠ a").open().size() == 8);
  CHECK_THAT(tokenizer_refusal("tokenizer_config.json", roles + "]}"),
             ContainsSubstring("more added tokens than the limit"));

  TokenizerFolder folder;
  std::filesystem::resize_file(folder.with_abc().path() / "vocab.json",
                               formats::max_tokenizer_file_bytes + 1);
  CHECK_THAT(folder.refusal(), ContainsSubstring("limit of 67108864"));
}

}  // namespace
}  // namespace gpt2::test
