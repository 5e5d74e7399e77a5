#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "formats/fixture.hpp"
#include "load/helpers.hpp"
#include "support/system.hpp"
#include "support/test.hpp"
#include "support/tiny_model.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

std::ptrdiff_t files_in(const fs::path& folder) {
  return std::distance(fs::directory_iterator(folder), fs::directory_iterator());
}

void check_same_bits(const fs::path& source) {
  const TempDir out;
  for (const Precision precision : {Precision::int8, Precision::f16, Precision::f32}) {
    CAPTURE(source, precision);
    const fs::path file = converted(source, out.path(), precision);
    CHECK(*converted_precision(file) == precision);
    const bool same = logit_bits(Engine::open(file, {.threads = 3, .precision = precision})) ==
                      logit_bits(Engine::open(source, {.threads = 1, .precision = precision}));
    CHECK(same);
    const Tokenizer ours = open_tokenizer(file);
    const Tokenizer theirs = open_tokenizer(source);
    Tokens all(theirs.size());
    std::iota(all.begin(), all.end(), 0);
    const std::string text = decode(theirs, all);
    CHECK(ours.size() == theirs.size());
    CHECK((ours.start_token() == theirs.start_token() && end_tokens(ours) == end_tokens(theirs)));
    CHECK((decode(ours, all) == text && encode(ours, text) == encode(theirs, text)));
  }
}

TEST_CASE("a converted file gives its source's logits, bit for bit") {
  const TinyModel model = GENERATE(
      TinyModel{}, TinyModel{.heads = 1, .width = 9, .stored_as = StoredAs::bf16},
      // More than one group of inputs, and more than one chunk of outputs.
      TinyModel{.layers = 1, .width = 135, .inner_width = 800, .vocabulary = 833},
      TinyModel{.config = {{"activation_function", "\"gelu\""},
                           {"layer_norm_epsilon", "0.003"},
                           {"scale_attn_by_inverse_layer_idx", "true"}},
                .untied_head = true},
      TinyModel{.config = {{"tie_word_embeddings", ""}}, .untied_head = true},
      TinyModel{.config = {{"activation_function", "\"relu\""}, {"scale_attn_weights", "false"}},
                .prefix = "transformer."});
  const TempDir source;
  write_model(source.path(), model);
  check_same_bits(source.path());
}

TEST_CASE("a checkpoint of any format converts to a file with its logits and its tokenizer") {
  const char* name = GENERATE("added_tokens", "nanogpt/out", "nanogpt/out-bias", "safetensors_f16",
                              "safetensors_shards", "tensorflow/checkpoint/run1", "torch_legacy",
                              "torch_views", "torch_zip");
  check_same_bits(fs::path(GPT2_SOURCE_DIR) / "tests/formats/fixtures" / name);
}

TEST_CASE("converted GPT-2 gives the original's logits, bit for bit", "[real]") {
  check_same_bits(real_model("gpt2"));
}

TEST_CASE("a converted file keeps the tokenizer and the special tokens, and needs no other file") {
  const TempDir out;
  const Request request = {.max_tokens = 30, .seed = 1, .temperature = 9, .top_k = 2};
  const auto sample = [&](const fs::path& model) {
    auto engine = Engine::open(model);
    REQUIRE(engine);
    Tokens tokens = encode(engine->tokenizer(), "a<npc>b");
    for (const Event& event : engine->stream(request)) tokens.push_back(event.token.value_or(-1));
    return tokens;
  };
  Tokens expected;
  {
    const TempDir source;
    const TempDir vocabulary;
    write_model(source.path(), {.vocabulary = 301, .config = {{"bos_token_id", "5"}}});
    write_model(vocabulary.path());
    write_file(vocabulary.path() / "added_tokens.json", R"({"<npc>":300})");
    REQUIRE(convert(source.path(), out.path() / "a b.bin", {.tokenizer = vocabulary.path()}));
    for (const char* file : {"vocab.json", "merges.txt", "added_tokens.json"}) {
      write_file(source.path() / file, read_file(vocabulary.path() / file));
    }
    expected = sample(source.path());
    REQUIRE(expected[1] == 300);
  }
  CHECK(sample(out.path() / "a b.bin") == expected);
  // Under this name, its folder will do.
  fs::rename(out.path() / "a b.bin", out.path() / "model.safetensors");
  CHECK(sample(out.path()) == expected);
}

TEST_CASE("a converted file keeps a SentencePiece vocabulary") {
  const TempDir source;
  write_model(source.path());
  fs::copy(fs::path(GPT2_SOURCE_DIR) / "tests/text/fixtures/unigram.model",
           source.path() / "spiece.model");
  need_sentencepiece();
  check_same_bits(source.path());
}

TEST_CASE("only an f32 file runs at another precision, where it gives its source's bits") {
  const TempDir source;
  const TempDir out;
  write_model(source.path());
  CHECK(!converted_precision(source.path())->has_value());

  const fs::path file = converted(source.path(), out.path(), Precision::f32);
  for (const Precision precision : {Precision::int8, Precision::f16}) {
    CHECK(logit_bits(Engine::open(file, {.precision = precision})) ==
          logit_bits(Engine::open(source.path(), {.precision = precision})));
  }
  converted(source.path(), out.path(), Precision::f16);
  CHECK_THAT(error_of(Engine::open(file, {.precision = Precision::int8})),
             StartsWith("invalid_input") && ContainsSubstring("holds its weights at f16"));
  const std::string refusal = plan(file, {.memory = 1000, .precision = Precision::f16})->refusal;
  CHECK_THAT(refusal, ContainsSubstring("try `memory") && !ContainsSubstring("int8"));
  converted(source.path(), out.path(), Precision::int8);
  CHECK_THAT(error_of(plan(file, {.precision = Precision::f32})),
             ContainsSubstring("holds its weights at int8"));
  CHECK_THAT(error_of(convert(file, out.path() / "x", {.precision = Precision::f16})),
             ContainsSubstring("holds its weights at int8"));
}

TEST_CASE("a converted file converts to the same bytes as its source") {
  const TempDir source;
  const TempDir first;
  const TempDir second;
  write_model(source.path(), {.untied_head = GENERATE(false, true)});
  const std::string direct = read_file(converted(source.path(), first.path(), Precision::int8));
  for (const Precision between : {Precision::int8, Precision::f32}) {
    const fs::path file = converted(source.path(), first.path(), between);
    const bool same = read_file(converted(file, second.path(), Precision::int8)) == direct;
    CHECK(same);
  }
}

TEST_CASE("convert replaces neither its source nor any file that it did not write") {
  const TempDir source;
  write_model(source.path());
  const fs::path file = converted(source.path(), source.path(), Precision::int8);
  if (!make_link(file, source.path() / "link")) fs::create_hard_link(file, source.path() / "link");
  write_file(source.path() / "notes.txt", "mine");

  for (const char* name : {"model.safetensors", "config.json", "merges.txt", "notes.txt"}) {
    const std::string before = read_file(source.path() / name);
    CHECK_THAT(error_of(convert(source.path(), source.path() / name)), StartsWith("invalid_input"));
    CHECK(read_file(source.path() / name) == before);
  }
  CHECK_THAT(error_of(convert(file, file)), ContainsSubstring("is the source"));
  CHECK_THAT(error_of(convert(source.path() / "link", file)), ContainsSubstring("is the source"));
  CHECK_THAT(error_of(convert(file, source.path())), ContainsSubstring("is no file's name"));
  CHECK_THAT(error_of(convert(file, source.path() / "no/folder")),
             StartsWith("invalid_input: cannot write"));
}

TEST_CASE("convert does not hide a checkpoint behind a name that is searched for first") {
  const auto [name, output] = GENERATE(std::pair("torch_zip", "model.safetensors"),
                                       std::pair("safetensors_shards", "model.safetensors"),
                                       std::pair("tensorflow/models/tiny", "model.safetensors"),
                                       std::pair("tensorflow/models/tiny", "ckpt.pt"));
  const FixtureCopy source(name);
  CHECK_THAT(error_of(convert(source.path(), source / output)),
             StartsWith("invalid_input") && says("would hide"));
  CHECK(!fs::exists(source / output));
  CHECK(convert(source.path(), source / "converted.safetensors"));
  const TempDir empty;
  CHECK(convert(source.path(), empty.path() / "model.safetensors"));
}

TEST_CASE("convert writes to no name that a model's folder would read") {
  const TempDir source;
  write_model(source.path(), {.layers = 1});
  for (const char* name : {"tokenizer.json", "Added_Tokens.json", "generation_config.json",
                           "spiece.model", "vocab.txt", "adapter_config.json",
                           "adapter_model.safetensors", "tokenizer.bin", "model-9.index"}) {
    CHECK_THAT(error_of(convert(source.path(), source.path() / name)),
               StartsWith("invalid_input") && says(name));
    CHECK(!fs::exists(source.path() / name));
  }
}

TEST_CASE("a converted file keeps WordPiece and Metaspace, with the tokens around a text") {
  TokenizerFolder source;
  write_model(source.path(), {.layers = 1, .vocabulary = 600});
  check_same_bits(source.with_recorded(GENERATE("chinese", "korean")).path());
}

TEST_CASE("convert and open treat a vocabulary far smaller than the model's alike") {
  const int size = GENERATE(2000, 50257, 50304);
  const TempDir source;
  const TempDir small;
  write_model(source.path(), {.layers = 1, .heads = 1, .width = 2, .vocabulary = size});
  write_model(small.path());
  for (const char* file : {"vocab.json", "merges.txt"}) {
    write_file(source.path() / file, read_file(small.path() / file));
  }

  for (const fs::path& tokenizer : {fs::path(), source.path() / ".", small.path()}) {
    std::string warnings;
    Options options{.tokenizer = tokenizer};
    options.on_log = [&](LogLevel level, std::string_view text) {
      if (level == LogLevel::warning) warnings += text;
    };
    const std::string opened = error_of(Engine::open(source.path(), options));
    const std::string warned = std::exchange(warnings, "");
    CHECK(error_of(convert(source.path(), small.path() / "out", options)) == opened);
    CHECK(warnings == warned);
    if (size != 2000 && tokenizer == small.path()) {
      CHECK_THAT(opened, StartsWith("bad_model") && says("has 300 tokens"));
    } else {
      CHECK(opened == "no error");
      CHECK_THAT(warned, says("has 300 tokens, and the model " + std::to_string(size)));
    }
  }
}

TEST_CASE("a converted model of characters holds them as plain UTF-8, and no pickle") {
  const TempDir out;
  const std::string file = read_file(converted(fixture("nanogpt/out"), out.path(), Precision::f32));
  for (const char* text : {"files/characters.utf8", "\n !abc", "téж語🙂"}) {
    CHECK(file.find(text) != std::string::npos);
  }
  CHECK(file.find("meta.pkl") == std::string::npos);

  for (const char* table : {"", "a\xFF", "a\xC3"}) {
    write_file(out.path() / "characters.utf8", table);
    CHECK_THAT(error_of(Tokenizer::open(out.path())),
               StartsWith("bad_model") && says("characters.utf8"));
  }
}

TEST_CASE("a conversion that fails or is cancelled leaves the old file and nothing else") {
  const TempDir source;
  const TempDir out;
  write_model(source.path());
  const fs::path file = converted(source.path(), out.path(), Precision::f16);
  const std::string before = read_file(file);

  const auto halfway = [](double done) { return done < 0.5; };
  CHECK_THAT(error_of(convert(source.path(), file, {.on_progress = halfway})),
             StartsWith("cancelled"));
  write_model(source.path(), {.edit = [](TinyTensor& tensor) {
                if (tensor.name == "h.1.mlp.c_fc.weight") tensor.values.back() = NAN;
              }});
  CHECK_THAT(error_of(convert(source.path(), file)), ContainsSubstring("h.1.mlp.c_fc.weight"));
  write_model(source.path());
  write_file(source.path() / "vocab.json",
             R"({"word":300,)" + read_file(source.path() / "vocab.json").substr(1));
  CHECK_THAT(error_of(convert(source.path(), file)), ContainsSubstring("has 301 tokens"));

  const bool unchanged = read_file(file) == before;
  CHECK(unchanged);
  CHECK(files_in(out.path()) == 1);
}

}  // namespace
}  // namespace gpt2::test
