#include "text/tokenizer_folder.hpp"

#include "formats/checkpoint.hpp"
#include "formats/files/files.hpp"
#include "formats/vocabulary/tokenizer_table.hpp"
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

Tokens end_tokens(const Tokenizer& tokenizer) {
  return {tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()};
}

const nlohmann::json& recorded() {
  static const auto record = nlohmann::json::parse(
      read_file(std::filesystem::path(GPT2_SOURCE_DIR) / "tests/text/fixtures/transformers.json"));
  return record;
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

TokenizerFolder& TokenizerFolder::with_recorded(const std::string& name) {
  constexpr std::string_view mark = "<table ";
  for (const auto& [file, content] : recorded().at("folders").at(name).at("files").items()) {
    auto bytes = content.get<std::string>();
    for (std::size_t at = 0; (at = bytes.find(mark)) != std::string::npos;) {
      const auto& table = recorded().at("tables").at(std::stoul(bytes.substr(at + mark.size())));
      bytes.replace(at, bytes.find('>', at) + 1 - at, table.get<std::string>());
    }
    if (file != "config.json") with(file, bytes);
  }
  return *this;
}

std::string TokenizerFolder::table() const {
  return formats::write_tokenizer_table(formats::read_language(locate(path())));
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
