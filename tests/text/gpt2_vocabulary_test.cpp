// GPT-2's own vocabulary. Unless a test names another source, ids are from transformers 5.
#include <iterator>
#include <random>
#include <sstream>
#include <string>
#include <utility>

#include "formats/files/files.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "support/test.hpp"
#include "text/codec.hpp"
#include "text/stream_decoder.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

Tokenizer gpt2_tokenizer() { return open_tokenizer(real_model("gpt2")); }

TEST_CASE("GPT-2's tokenizer gives transformers' ids and the same text back", "[real]") {
  const Tokenizer tokenizer = gpt2_tokenizer();
  const std::vector<std::pair<std::string, Tokens>> cases = {
      {"ableable", {540, 540}},
      {"y is ?", {88, 318, 5633}},
      {"日本語のテキスト、中文文本。",
       {33768, 98, 17312, 105, 45739, 252, 5641, 24336, 25084, 43302, 23513, 40792, 23877, 229,
        23877, 229, 17312, 105, 16764}},
      {"a  b   c\n\n\nd \n e  ",
       {64, 220, 275, 220, 220, 269, 628, 198, 67, 220, 198, 304, 220, 220}},
      {"a\r\n\r\nb\t\t c", {64, 201, 198, 201, 198, 65, 197, 197, 269}},
      {"I'll've ''s 'S o'clock we'd't",
       {40, 1183, 1053, 10148, 82, 705, 50, 267, 6, 15750, 356, 1549, 470}},
      {"a\u00A0\u00A0b\u3000 c \u0085d\u2028\u2028e\034\034f \u200B's",
       {64,  1849, 1849, 65,  5099, 222, 269, 220, 126,   227, 67,
        447, 101,  447,  101, 68,   216, 216, 69,  20126, 6,   82}},
      {"\u0663's ३४ ½'s Ⅷ 2024",
       {149, 96, 338, 220, 24231, 102, 24231, 103, 25208, 338, 2343, 227, 100, 48609}},
      {"e\u0301's \u0301a नमस्ते's",
       {68,  136,   223, 6,     82,  220,   136, 223,   64,  28225, 101, 11976,
        106, 11976, 116, 24231, 235, 11976, 97,  24231, 229, 6,     82}},
      {"# ## ### ######## #$ #$#$", {2, 22492, 44386, 46424, 21017, 1303, 3, 1303, 3, 29953}},
  };
  for (const auto& [text, tokens] : cases) {
    CHECK(encode(tokenizer, text) == tokens);
    CHECK(decode(tokenizer, tokens) == text);
  }
}

TEST_CASE("GPT-2's tokenizer passes all of llama.cpp's cases", "[real]") {
  const std::string texts = read_file(shared_data("tokenizer/ggml-vocab-gpt-2.gguf.inp"));
  std::istringstream lines(read_file(shared_data("tokenizer/ggml-vocab-gpt-2.gguf.out")));
  const Tokenizer tokenizer = gpt2_tokenizer();

  constexpr std::string_view separator = "\n__ggml_vocab_test__\n";
  std::size_t start = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::size_t end = texts.find(separator, start);
    REQUIRE(end != std::string::npos);
    const std::string text = texts.substr(start, end - start);
    start = end + separator.size();
    std::istringstream ids(line);
    CAPTURE(text);
    CHECK(encode(tokenizer, text) == Tokens(std::istream_iterator<Token>(ids), {}));
  }
  CHECK(start == texts.size());
}

TEST_CASE("OpenAI's files and tokenizer.json give WikiText-2 the same tokens", "[real]") {
  const std::string text = read_file(shared_data("text/wiki.test.raw"));
  const Tokenizer openai = open_tokenizer(shared_data("openai/124M"));
  const Tokens tokens = encode(gpt2_tokenizer(), text);
  CHECK(tokens.size() == 286'221);
  CHECK((encode(openai, text) == tokens));
  CHECK((decode(openai, tokens) == text));
}

TEST_CASE("a typed end of text is one token or plain text on request", "[real]") {
  const Tokenizer tokenizer = gpt2_tokenizer();
  CHECK(encode(tokenizer, "a<|endoftext|> b") == Tokens{64, 50256, 275});
  CHECK(encode(tokenizer, "a<|endoftext|> b", {.special_tokens = false}) ==
        Tokens{64, 27, 91, 437, 1659, 5239, 91, 29, 275});
}

TEST_CASE("GPT-2's tokenizer gives back bytes that are not UTF-8", "[real]") {
  const Tokenizer tokenizer = gpt2_tokenizer();
  std::mt19937 random(4);
  std::string bytes(100'000, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  CHECK((decode(tokenizer, encode(tokenizer, bytes)) == bytes));
}

TEST_CASE("an emoji of three tokens streams as nothing twice and then whole", "[real]") {
  const auto codec = formats::TokenizerFiles(*open_folder(real_model("gpt2"))).read().codec;
  text::StreamDecoder decoder;
  std::vector<std::string> pieces;
  for (const Token token : {8582, 97, 245}) {
    std::string piece(text::StreamDecoder::max_output(text::max_token_bytes), '\0');
    piece.resize(decoder.push(codec->bytes(token), piece));
    pieces.push_back(piece);
  }
  CHECK(pieces == std::vector<std::string>{"", "", "🤗"});
}

TEST_CASE("GPT-2's merges without their last line are refused") {
  const std::filesystem::path model = shared_data("openai/124M");
  std::string merges = read_file(model / "vocab.bpe");
  merges.resize(merges.rfind('\n', merges.size() - 2) + 1);
  TokenizerFolder folder;
  folder.with("encoder.json", read_file(model / "encoder.json")).with("vocab.bpe", merges);
  CHECK_THAT(folder.refusal(), ContainsSubstring("vocab.bpe is cut off"));
}

TEST_CASE("GPT-2's tokenizer plans for less than 8 MiB", "[real]") {
  const auto folder = open_folder(real_model("gpt2"));
  CHECK(formats::TokenizerFiles(*folder).memory_bound() < 8 << 20);
}

}  // namespace
}  // namespace gpt2::test
