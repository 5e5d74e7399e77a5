// Converted files and other tokenizers than GPT-2's, through an engine on each device.
#include <algorithm>
#include <cstring>
#include <string>
#include <tuple>

#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Catch::Matchers::ContainsSubstring;

/// Like a compressed entry of an archive, it can only go on from where it is.
struct ForwardOnly {
  std::string bytes;
  std::uint64_t position = 0;

  ModelFile file() {
    return {.size = bytes.size(), .read = [this](std::uint64_t offset, std::span<std::byte> into) {
              if (offset != position) return false;
              std::memcpy(into.data(), &bytes[offset], into.size());
              position += into.size();
              return true;
            }};
  }
};

TEST_CASE("a converted file is read once, from front to back, and checked", "[device]") {
  // The first has several groups of inputs, and several chunks of outputs.
  const ModelFolder source(
      GENERATE(TinyModel{.layers = 1, .width = 135, .inner_width = 800, .vocabulary = 833},
               TinyModel{.untied_head = true}));
  const auto [stored, run] = GENERATE(
      std::pair(Precision::int8, Precision::int8), std::pair(Precision::f16, Precision::f16),
      std::pair(Precision::f32, Precision::f32), std::pair(Precision::f32, Precision::int8));
  const std::filesystem::path path = source.path() / "converted";
  REQUIRE(convert(source.path(), path, {.precision = stored}));
  const Options options = on_device({.context = 8, .threads = 3, .precision = run});

  ForwardOnly entry{read_file(path)};
  const ModelFile files[] = {entry.file()};
  Result<Engine> engine = Engine::open(files, options);
  if (!engine) FAIL(engine.error().message);
  CHECK(entry.position == entry.bytes.size());
  Engine expected = open(path, options);
  CHECK(same_numbers(flat(logits_of(*engine, {3, 7})), flat(logits_of(expected, {3, 7}))));

  entry.position = 0;
  entry.bytes[entry.bytes.size() - 4000] ^= 1;
  const Result<Engine> damaged = Engine::open(files, options);
  REQUIRE_FALSE(damaged);
  CHECK_THAT(damaged.error().message, ContainsSubstring("checksum"));
}

TEST_CASE("a LoRA adapter gives the logits of the model with its product added", "[device]") {
  // At rank 1 and alpha 2, these factors add 2 * 0.5 * (output % 3) / 8 to each weight.
  const std::string module = "h.0.attn.c_attn";
  TinyTensor a{module + ".lora_A.weight", {1, 39}, std::vector<float>(39, 0.5F)};
  TinyTensor b{module + ".lora_B.weight", {117, 1}};
  for (int output = 0; output < 117; ++output) b.values.push_back(float(output % 3) / 8);
  const ModelFolder adapted({.layers = 1, .extra_tensors = {a, b}});
  write_file(adapted.path() / "adapter_config.json",
             R"({"peft_type":"LORA","r":1,"lora_alpha":2})");
  const ModelFolder merged({.layers = 1, .edit = [&](TinyTensor& tensor) {
                              if (tensor.name != module + ".weight") return;
                              for (std::size_t i = 0; i < tensor.values.size(); ++i)
                                tensor.values[i] += b.values[i % 117];
                            }});

  const Options options{.context = 8, .precision = GENERATE(Precision::int8, Precision::f32)};
  Engine engine = open(adapted.path(), options);
  Engine expected = open(merged.path(), options);
  CHECK(same_numbers(flat(logits_of(engine, {3, 7})), flat(logits_of(expected, {3, 7}))));
}

TEST_CASE("a WordPiece model starts after [CLS], and streams text that reads properly") {
  const ModelFolder folder({.layers = 1, .config = {{"bos_token_id", ""}, {"eos_token_id", ""}}});
  write_file(folder.path() / "vocab.txt", "[UNK]\n[CLS]\n[SEP]\n小\n猫\n。\ncat\n##s\n,\nsat\n");
  write_file(folder.path() / "tokenizer_config.json", R"({"tokenizer_class":"BertTokenizer"})");
  REQUIRE(convert(folder.path(), folder.path() / "converted"));
  Engine engine = open(folder.path() / GENERATE("", "converted"));

  const auto forced = [&](const char* prompt, std::vector<Token> tokens) {
    std::size_t next = 0;
    Request request{.prompt = prompt, .max_tokens = 20};
    request.on_logits = [&](std::span<const Token> before, std::span<float> logits) {
      CHECK(std::ranges::count(before, 1) == 1);
      logits[tokens.at(next++)] = 1e9;
    };
    return generate(engine, request).text;
  };
  CHECK(forced("", {6, 7, 8, 9, 3, 4, 5, 6, 2}) == "cats, sat小猫。cat");
  CHECK(forced("小", {4, 2}) == "猫");
  CHECK(forced("Cat", {9, 2}) == " sat");
  CHECK(engine.score({.text = "小猫", .bos = true})->tokens == std::vector<Token>{1, 3, 4, 2});
}

TEST_CASE(
    "any end token ends a text, and only a text with a token beyond the embedding is refused") {
  const ModelFolder folder({.layers = 1});
  write_file(folder.path() / "generation_config.json", R"({"eos_token_id":[7,299]})");
  write_file(folder.path() / "tokenizer_config.json", R"({"eos_token":"<EOS>"})");
  Engine engine = open(folder.path());
  for (const Token end : {7, 299}) {
    CHECK(generate(engine, {.prompt = "a", .logit_bias = {{end, 1000}}}).last.finish ==
          Finish::eos);
  }
  const auto refused = engine.submit({.prompt = "a<EOS>"});
  REQUIRE_FALSE(refused);
  CHECK(refused.error().code == ErrorCode::invalid_input);
  CHECK(engine.score({.text = "a b"}));
  CHECK_FALSE(engine.score({.text = "a<EOS>"}));
}

TEST_CASE("a model's own rule for generating is refused by name, and scoring does not need it") {
  const auto [rule, value, field] =
      GENERATE(std::tuple("suppress_tokens", "[0]", "`logit_bias`"),
               std::tuple("bad_words_ids", "[[1,2]]", "`ban`"),
               std::tuple("stop_strings", R"("###")", "`stop`"),
               std::tuple("forced_eos_token_id", "0", "`max_tokens`"));
  TinyModel model{.layers = 1};
  const bool in_config = GENERATE(false, true);
  if (in_config) model.config[rule] = value;
  const ModelFolder folder(model);
  if (!in_config) {
    write_file(folder.path() / "generation_config.json",
               std::string("{\"") + rule + "\":" + value + '}');
  }
  Engine engine = open(folder.path());
  CHECK(engine.score({.text = "a b"}));
  const auto refused = engine.submit({.prompt = "a"});
  REQUIRE_FALSE(refused);
  CHECK_THAT(refused.error().message, ContainsSubstring(rule) && ContainsSubstring(field));
  CHECK(convert(folder.path(), folder.path() / "out").error().message == refused.error().message);
}

}  // namespace
}  // namespace gpt2::test
