// The fixtures and their expected results come from make_sentencepiece_fixtures.py.
#include <nlohmann/json.hpp>

#include "gpt2/gpt2.hpp"
#include "support/test.hpp"
#include "support/tiny_model.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr Token start_piece = 1;
constexpr Token end_piece = 2;

std::string piece_fixture(const std::string& name) {
  return read_file(std::filesystem::path(GPT2_SOURCE_DIR) / "tests/text/fixtures" / name);
}

Tokens joined(std::initializer_list<Tokens> parts) {
  Tokens all;
  for (const Tokens& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

TEST_CASE("a spiece.model gives the ids and the texts that SentencePiece gives") {
  need_sentencepiece();
  const std::string name = GENERATE("unigram", "bpe", "unprefixed");
  CAPTURE(name);
  const Tokenizer tokenizer =
      TokenizerFolder().with("spiece.model", piece_fixture(name + ".model")).open();
  const auto expected = nlohmann::json::parse(piece_fixture(name + ".json"));

  CHECK(tokenizer.size() == expected.at("size").get<int>());
  for (const auto& pair : expected.at("encoded")) {
    CHECK(encode(tokenizer, pair[0].get<std::string>()) == pair[1].get<Tokens>());
  }
  for (const auto& pair : expected.at("decoded")) {
    CHECK(decode(tokenizer, pair[0].get<Tokens>()) == pair[1].get<std::string>());
  }
}

TEST_CASE("special and added tokens are matched before SentencePiece sees the text") {
  need_sentencepiece();
  TokenizerFolder folder;
  folder.with("spiece.model", piece_fixture("unigram.model"));
  const Tokenizer plain = folder.open();
  const Token added = plain.size();
  const std::string id = std::to_string(added);
  if (GENERATE(true, false)) {
    folder.with("added_tokens.json", R"({"<npc>":)" + id + "}");
  } else {
    folder.with("tokenizer.json",
                R"({"added_tokens":[{"content":"<npc>","id":)" + id +
                    R"(}],"normalizer":{"type":"Precompiled","precompiled_charsmap":")" +
                    std::string(300'000, 'A') +
                    R"("},"model":{"type":"Unigram","vocab":[["a",-1.0]]}})");
  }
  const Tokenizer tokenizer = folder.open();

  const Tokens tokens = encode(tokenizer, "<s>the map<npc> a road</s>");
  CHECK(tokens == joined({{start_piece},
                          encode(plain, "the map"),
                          {added},
                          encode(plain, "a road"),
                          {end_piece}}));
  CHECK(decode(tokenizer, tokens) == "<s>the map<npc> a road</s>");

  const Tokens spelled = encode(tokenizer, "</s>", {.special_tokens = false});
  CHECK(spelled.size() > 1);
  CHECK(decode(tokenizer, spelled) == "</s>");
}

TEST_CASE("T5's extra ids follow the pieces in reverse, and its class puts nothing around a text") {
  need_sentencepiece();
  TokenizerFolder folder;
  const Token size = folder.with("spiece.model", piece_fixture("unigram.model")).open().size();
  folder.with("tokenizer_config.json", R"({"tokenizer_class":"T5Tokenizer","extra_ids":2,
    "pad_token":"<new>","additional_special_tokens":["<extra_id_0>","<extra_id_1>"]})");
  CHECK(encode(folder.open(), "<extra_id_1><extra_id_0><new>") == Tokens{size, size + 1, size + 2});
}

TEST_CASE("do_lower_case lowers all but the special tokens") {
  need_sentencepiece();
  TokenizerFolder folder;
  folder.with("spiece.model", piece_fixture("unigram.model"));
  const Tokenizer plain = folder.open();
  const Tokenizer lowering =
      folder.with("tokenizer_config.json", R"({"do_lower_case":true,"sep_token":"[SEP]"})").open();

  CHECK(encode(plain, "The MAP") != encode(plain, "the map"));
  CHECK(encode(lowering, "The MAP İ ΟΣ 猫\xFF") == encode(plain, "the map i̇ οσ 猫\xFF"));
  CHECK(decode(lowering, encode(lowering, "A[SEP]ROAD")) == "a[SEP] road");
}

TEST_CASE("a streamed SentencePiece text has one space between words, and none before the first") {
  need_sentencepiece();
  const TempDir folder;
  write_model(folder.path(), {.config = {{"bos_token_id", "1"}, {"eos_token_id", "2"}}});
  write_file(folder.path() / "spiece.model", piece_fixture("bpe.model"));
  // This model keeps a prompt's last space as a token. The other one drops it.
  const bool drops_spaces = GENERATE(false, true);
  if (drops_spaces) write_file(folder.path() / "spiece.model", piece_fixture("unigram.model"));
  auto engine = Engine::open(folder.path(), {.threads = 1});
  REQUIRE(engine);
  const Tokenizer tokenizer = engine->tokenizer();
  const Tokens before = encode(tokenizer, "a");

  for (const auto& [prompt, space] : {std::pair("", ""), std::pair("the map", " "),
                                      std::pair("the map ", drops_spaces ? "" : " ")}) {
    int words = 0;
    for (std::uint64_t seed = 0; seed < 200; ++seed) {
      for (const Event& event : engine->stream(
               {.prompt = prompt, .max_tokens = 1, .seed = seed, .temperature = 50, .top_k = 0})) {
        if (!event.token) continue;
        const std::string within = decode(tokenizer, joined({before, {*event.token}})).substr(1);
        const std::string alone = decode(tokenizer, {*event.token});
        if (within == alone) continue;
        ++words;
        CHECK(event.text == space + alone);
      }
    }
    CHECK(words > 0);
  }
}

TEST_CASE("a spiece.model that is cut off or is something else is refused") {
  const std::string model = piece_fixture("bpe.model");
  const auto refusal = [](std::string_view bytes) {
    return TokenizerFolder().with("spiece.model", bytes).refusal();
  };
  for (std::size_t size = 1; size < model.size(); size += 7) {
    CHECK_THAT(refusal(model.substr(0, size)), ContainsSubstring("spiece.model is cut off"));
  }
  CHECK_THAT(refusal("version https://git-lfs.github.com/spec/v1"), ContainsSubstring("Git LFS"));
  CHECK_THAT(refusal(model + "\x2A\x80\x08" + std::string(1024, 'x')),
             ContainsSubstring("denormalization"));
  // Each piece twice.
  CHECK_THAT(refusal(model + model),
             ContainsSubstring("SentencePiece says") || ContainsSubstring("has no SentencePiece"));
}

TEST_CASE("no wrong byte in a spiece.model's normalization rules can end the host") {
  need_sentencepiece();
  const std::string model = piece_fixture("unigram.model");
  // The table starts with its trie's size, one block, and the trie's root.
  const std::size_t table = model.find(std::string("\0\4\0\0", 4));
  REQUIRE(table != std::string::npos);
  std::string text;
  for (int byte = 1; byte < 256; ++byte) text += static_cast<char>(byte);

  int refused = 0;
  for (std::size_t at = table; at < table + 1028; at += at < table + 8 ? 1 : 13) {
    std::string damaged = model;
    damaged[at] = '\x7F';
    const TempDir folder;
    write_file(folder.path() / "spiece.model", damaged);
    if (const auto tokenizer = Tokenizer::open(folder.path())) {
      CHECK(tokenizer->encode(text));
    } else {
      CHECK_THAT(tokenizer.error().message, ContainsSubstring("normalization rules"));
      ++refused;
    }
  }
  CHECK(refused > 8);
}

}  // namespace
}  // namespace gpt2::test
