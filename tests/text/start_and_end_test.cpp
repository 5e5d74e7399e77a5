#include <string>

#include "gpt2/gpt2.hpp"
#include "support/test.hpp"
#include "support/tiny_model.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

constexpr std::string_view default_ids = R"({"bos_token_id":50256,"eos_token_id":50256})";

/// With GPT-2's own id for the end of a text.
TokenizerFolder& with_gpt2_ids(TokenizerFolder& folder) {
  return folder.with("vocab.json", R"({"a":0,"\n":198,"<|endoftext|>":50256})")
      .with("merges.txt", "#version");
}

/// What opening the model logs, from `info` up.
std::string tokenizer_notices(const TokenizerFolder& model) {
  std::string notices;
  const auto keep = [&](LogLevel level, std::string_view text) {
    if (level != LogLevel::debug) notices.append(text) += '\n';
  };
  REQUIRE(convert(model.path(), model.path() / "out", {.on_log = keep}));
  return notices;
}

TEST_CASE("a config's default id is not used where the vocabulary has a word there") {
  TokenizerFolder folder;
  write_model(folder.path(), {.layers = 1, .heads = 1, .width = 2, .vocabulary = 50257});
  folder.with("vocab.json", R"({"<|endoftext|>":0,"a":1,"word":50256})")
      .with("merges.txt", "#version");
  CHECK(folder.open().start_token() == 0);
  CHECK(end_tokens(folder.open()) == Tokens{0});
  CHECK_THAT(tokenizer_notices(folder),
             ContainsSubstring("default eos_token_id, which is \"word\" (50256)"));
}

TEST_CASE("a tokenizer's new start token outranks the default id, and its end token joins it") {
  TokenizerFolder folder;
  with_gpt2_ids(folder)
      .with("config.json", default_ids)
      .with("added_tokens.json", R"({"<BOS>":50257,"<EOS>":50258})")
      .with("special_tokens_map.json", R"({"bos_token":"<BOS>","eos_token":"<EOS>"})");
  CHECK(folder.open().start_token() == 50257);
  CHECK(end_tokens(folder.open()) == Tokens{50256, 50258});
}

TEST_CASE("either config may list several end tokens") {
  TokenizerFolder folder;
  with_gpt2_ids(folder)
      .with("added_tokens.json", R"({"<EOS>":50257})")
      .with("config.json", default_ids)
      .with(GENERATE("config.json", "generation_config.json"), R"({"eos_token_id":[50257,50256]})");
  CHECK(folder.open().start_token() == 50256);
  CHECK(end_tokens(folder.open()) == Tokens{50257, 50256});
}

TEST_CASE("ids that an author chose outrank GPT-2's default token") {
  TokenizerFolder folder;
  with_gpt2_ids(folder).with("config.json", R"({"bos_token_id":0,"eos_token_id":198})");
  CHECK(folder.open().start_token() == 0);
  CHECK(end_tokens(folder.open()) == Tokens{198});
  CHECK(folder.with("generation_config.json", R"({"bos_token_id":198})").open().start_token() ==
        198);
  CHECK_THAT(folder.with("config.json", R"({"eos_token_id":"</s>"})").refusal(),
             ContainsSubstring("config.json sets eos_token_id to \"</s>\""));
}

TEST_CASE("an end token beyond the embedding gets a notice, and the config's serves") {
  TokenizerFolder folder;
  write_model(folder.path(), {.layers = 1});
  CHECK(tokenizer_notices(folder).empty());
  folder.with("tokenizer_config.json", R"({"eos_token":"<EOS>"})");
  CHECK_THAT(tokenizer_notices(folder),
             ContainsSubstring("no row for the tokenizer's \"<EOS>\" (300)"));
  for (const Tokenizer& tokenizer : {folder.open(), open_tokenizer(folder.path() / "out")}) {
    CHECK(encode(tokenizer, "<EOS>") == Tokens{300});
    CHECK(end_tokens(tokenizer) == Tokens{299});
  }
}

TEST_CASE("the log names what generation_config.json asks for, and files that disagree") {
  TokenizerFolder folder;
  write_model(folder.path(), {.layers = 1, .vocabulary = 1000});
  folder.with_recorded("prefix space overruled")
      .with("generation_config.json", R"({"_from_model_config":true,"do_sample":true,"top_k":7,
        "suppress_tokens":[],"guidance_scale":1.0,"forced_eos_token_id":null,
        "sep_token_id":3,"transformers_version":"5"})");
  CHECK_THAT(tokenizer_notices(folder),
             ContainsSubstring("suggests do_sample = true, top_k = 7; a request") &&
                 ContainsSubstring("add_prefix_space is true in"));
  CHECK_THAT(tokenizer_notices(folder.with_recorded("add_bos_token overruled")),
             ContainsSubstring("disagrees with the post_processor"));
}

}  // namespace
}  // namespace gpt2::test
