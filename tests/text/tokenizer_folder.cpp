#include "text/tokenizer_folder.hpp"

#include "support/test.hpp"

namespace gpt2::test {
namespace {

template <class T>
T value_of(Result<T> result) {
  if (!result) FAIL(result.error().message);
  return *std::move(result);
}

}  // namespace

Tokenizer open_tokenizer(const std::filesystem::path& path) {
  return value_of(Tokenizer::open(path));
}

Tokens encode(const Tokenizer& tokenizer, std::string_view text, EncodeOptions options) {
  return value_of(tokenizer.encode(text, options));
}

std::string decode(const Tokenizer& tokenizer, const Tokens& tokens) {
  return value_of(tokenizer.decode(tokens));
}

void need_sentencepiece() {
  if (GPT2_HAS_SENTENCEPIECE == 0) skip("this build has no SentencePiece");
}

TokenizerFolder& TokenizerFolder::with(std::string_view file, std::string_view bytes) {
  write_file(path() / file, bytes);
  return *this;
}

TokenizerFolder& TokenizerFolder::with_abc() {
  return with("vocab.json", abc_vocabulary).with("merges.txt", abc_merges);
}

std::string TokenizerFolder::refusal() const {
  const Result<Tokenizer> tokenizer = Tokenizer::open(path());
  REQUIRE_FALSE(tokenizer);
  CHECK(tokenizer.error().code == ErrorCode::bad_model);
  return tokenizer.error().message;
}

std::string abc_tokenizer_json(std::string_view original, std::string_view replacement) {
  std::string json = R"({"added_tokens":[],"normalizer":null,
    "pre_tokenizer":{"type":"ByteLevel","add_prefix_space":false,"use_regex":true},
    "post_processor":{"type":"ByteLevel","add_prefix_space":true},
    "decoder":{"type":"ByteLevel","add_prefix_space":true},
    "model":{"type":"BPE","dropout":null,"unk_token":null,"end_of_word_suffix":"",
    "ignore_merges":false,"vocab":)";
  json.append(abc_vocabulary).append(R"(,"merges":["a b","ab c","Ġ a"]}})");
  const std::size_t position = json.find(original);
  REQUIRE(position != std::string::npos);
  return json.replace(position, original.size(), replacement);
}

}  // namespace gpt2::test
