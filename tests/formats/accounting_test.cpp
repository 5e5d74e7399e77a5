// Every tensor, file and setting is used, cannot change a result, or is refused by name.
#include <algorithm>
#include <cmath>
#include <random>
#include <tuple>
#include <utility>

#include "formats/checkpoint.hpp"
#include "formats/config.hpp"
#include "formats/files/crc32c.hpp"
#include "formats/files/files.hpp"
#include "formats/fixture.hpp"
#include "reference/reference.hpp"
#include "support/engines.hpp"
#include "support/heap.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

TinyTensor ones(const std::string& name, int size = 39) {
  return {name, {size}, std::vector<float>(size, 1)};
}

std::vector<float> logits_for(const TinyModel& model) {
  return logits_of(ModelFolder(model).path());
}
std::string refusal_for(const TinyModel& model) { return refusal_of(ModelFolder(model).path()); }

template <class Item>
Item pick(std::mt19937& random, const std::vector<Item>& items) {
  return items[random() % items.size()];
}

/// A name that is near a real one: with a part changed, added or dropped.
std::string mutated(std::mt19937& random, std::string name) {
  const auto part =
      pick<std::string>(random, {"module", "ema", "h", "2", "attn", "ln_1", "gate", "lm_head",
                                 "lora_A", "base_layer", "weight", "bias"});
  const std::size_t dot = name.find('.', random() % name.rfind('.'));
  switch (random() % 4) {
    case 0:
      return part + '.' + name;
    case 1:
      return name.insert(dot, '.' + part);
    case 2:
      return name.substr(0, dot + 1) + part;
    default:
      return name.erase(dot, 1);
  }
}

TEST_CASE("a checkpoint with a tensor added or renamed never runs as the unchanged model") {
  TinyModel plain{.heads = 1, .width = 4, .positions = 8, .prefix = "transformer."};
  std::vector<TinyTensor> tensors;
  plain.edit = [&](const TinyTensor& tensor) { tensors.push_back(tensor); };
  const ModelFolder folder(plain);

  std::mt19937 random(11);
  for (int round = 0; round < 150; ++round) {
    TinyTensor tensor = pick(random, tensors);
    const std::string old_name = std::exchange(tensor.name, mutated(random, tensor.name));
    // transformers skips masks too.
    if (tensor.name == old_name || tensor.name.ends_with(".attn.bias")) continue;
    const bool renames = random() % 2 == 0;
    CAPTURE(old_name, tensor.name, renames);
    TinyModel changed = plain;
    changed.extra_tensors = {tensor};
    changed.edit = [&](TinyTensor& other) {
      if (renames && other.name == old_name) other.name.clear();
    };
    write_model(folder.path(), changed);
    const Result<Plan> planned = plan(folder.path());
    REQUIRE_FALSE(planned);
    REQUIRE(planned.error().code == ErrorCode::bad_model);
  }
}

TEST_CASE("a checkpoint with settings changed gives the reference's logits, or a refusal") {
  // Each changes what transformers computes, or makes it fail.
  const std::vector<std::pair<std::string, std::vector<std::string>>> settings = {
      {"activation_function", {R"("relu")", R"("gelu")", R"("silu")", R"("quick_gelu")"}},
      {"layer_norm_epsilon", {"0.01", "0.5", "0"}},
      {"scale_attn_weights", {"false", "null"}},
      {"scale_attn_by_inverse_layer_idx", {"true", "1"}},
      {"n_head", {"1", "13", "[1]"}},
      {"n_layer", {"1", "3"}},
      {"n_inner", {"39"}},
      {"tie_word_embeddings", {"false"}},
      {"is_causal", {"false"}},
      {"sliding_window", {"2"}},
      {"transformers_weights", {R"("other.safetensors")"}},
  };
  const std::vector<float> unchanged = logits_for({});
  std::mt19937 random(11);
  int ran = 0;
  for (int round = 0; round < 50; ++round) {
    TinyModel model;
    for (int count = 1 + round % 2; count > 0; --count) {
      const auto [key, values] = pick(random, settings);
      model.config[key] = pick(random, values);
    }
    CAPTURE(round, model.config.begin()->first, model.config.rbegin()->first);
    const ModelFolder folder(model);
    if (const Result<Plan> planned = plan(folder.path()); !planned) {
      REQUIRE(planned.error().code == ErrorCode::bad_model);
      continue;
    }
    ++ran;
    const std::vector<float> logits = logits_of(folder.path());
    REQUIRE(logits != unchanged);
    auto logit = logits.begin();
    for (const auto& row : Reference(folder.path()).logits(fixture_tokens)) {
      for (const auto expected : row) REQUIRE(std::abs(*logit++ - expected) < 1e-4);
    }
  }
  CHECK(ran >= 5);
}

TEST_CASE("a tensor that GPT-2 has no place for is refused by name") {
  const std::string name = GENERATE("lm_head.bias", "h.0.attn.q_norm.weight", "soft_prompt",
                                    "h.1.crossattention.c_attn.bias", "h.7.mlp.c_fc.bias");
  CHECK_THAT(refusal_for({.extra_tensors = {ones(name, 300)}}), says(name));
}

TEST_CASE("masks, separate heads and a head's bias of zeros change nothing") {
  const TinyModel model{.extra_tensors = {ones("h.0.attn.bias"),
                                          ones("h.1.attn.masked_bias"),
                                          ones("score.weight"),
                                          ones("classifier.bias"),
                                          ones("multiple_choice_head.summary.weight"),
                                          {"lm_head.bias", {300}, std::vector<float>(300)},
                                          ones("v_head.summary.weight")}};
  CHECK(logits_for(model) == logits_for({}));
  CHECK_THAT(notices_of(ModelFolder(model).path()), says("leaving out the v_head"));
}

TEST_CASE("names open under any one prefix, and not under two") {
  const std::string prefix = GENERATE("_module.", "pretrained_model.transformer.",
                                      "base_model.model.transformer.", "net.gpt._orig_mod.");
  CHECK(logits_for({.prefix = prefix}) == logits_for({}));
  CHECK_THAT(refusal_for({.prefix = prefix, .extra_tensors = {ones("teacher.ln_f.bias")}}),
             says("two models") && says("teacher.ln_f.bias"));
}

TEST_CASE("two names for one weight are refused, naming both") {
  CHECK_THAT(refusal_for({.extra_tensors = {ones("transformer.ln_f.bias")}}),
             says(" ln_f.bias and transformer.ln_f.bias"));
}

TEST_CASE("the keys that aitextgen and old versions of transformers saved change nothing") {
  const TinyModel old{.config = {{"_num_labels", "1"},
                                 {"output_past", "true"},
                                 {"n_special", "0"},
                                 {"n_vocab", "50257"},
                                 {"line_by_line", "true"},
                                 {"predict_special_tokens", "true"},
                                 {"torchscript", "false"},
                                 {"finetuning_task", "null"},
                                 {"id2label", R"({"0":"LABEL_0"})"},
                                 {"top_k", "50"},
                                 {"bad_words_ids", "null"},
                                 {"is_decoder", "true"},
                                 {"gradient_checkpointing", "true"},
                                 {"sep_token_id", "3"},
                                 {"_name_or_path", R"("gpt2")"},
                                 {"is_encoder_decoder", "false"}}};
  CHECK(logits_for(old) == logits_for({}));
}

TEST_CASE("an author's notes and training arguments change nothing, in any file of settings") {
  const TinyModel noted{.config = {{"learning_rate", "5e-5"},
                                   {"num_train_epochs", "3"},
                                   {"per_device_train_batch_size", "8"},
                                   {"fine_tuned_on", R"("my poems")"},
                                   {"wandb-run", R"("brisk-owl-7")"},
                                   {"custom_metadata", R"({"by":"me","tries":[1,2]})"},
                                   {"trust_remote_code", "true"}}};
  const ModelFolder folder(noted);
  for (const char* file : {"tokenizer_config.json", "generation_config.json"})
    write_file(folder.path() / file, R"({"my_notes":"second try","seed":1})");
  CHECK(logits_of(folder.path()) == logits_for({}));
  CHECK(open(folder.path()).submit({.prompt = "a"}));
}

TEST_CASE("of a size's two names, the one that transformers prefers wins in either order") {
  CHECK(logits_for({.config = {{"hidden_size", "39"},
                               {"n_embd", "768"},
                               {"n_head", "1"},
                               {"num_attention_heads", "3"}}}) == logits_for({}));
}

TEST_CASE("a fork's setting is refused by name, in any tool's file") {
  // The last two hold the letters of `lr` and `train`, but not those words.
  for (const char* key : {"rope_theta", "logit_scale", "alibi", "lrelu_slope", "constrain_heads"})
    CHECK_THAT(refusal_for({.config = {{key, "10"}}}), says(key));
  const FixtureCopy tensorflow("tensorflow/models/tiny");
  replace_in(tensorflow / "hparams.json", "{", R"({"local_attention": false,)");
  CHECK_THAT(refusal_of(tensorflow.path()), says("local_attention"));

  formats::StateDict nanogpt = formats::open_state_dict(locate(fixture("nanogpt/out")));
  nanogpt.arguments.push_back({"use_rope", std::int64_t{1}});
  CHECK_THROWS_WITH(formats::nanogpt_config(nanogpt), says("use_rope"));
}

TEST_CASE("build-nanogpt's checkpoint opens, with the tanh GELU") {
  check_logits(fixture("build_nanogpt/model_00005.pt"), fixture("build_nanogpt/logits.txt"));
}

TEST_CASE("a named file never stands for the model beside it") {
  const auto [file, start, advice] =
      GENERATE(std::tuple("fine-tune.tar.gz", "\x1F\x8B\x08"s, "unpack it"),
               std::tuple("fine-tune.tar.xz", "\xFD\x37zXZ"s, "unpack it"),
               std::tuple("fine-tune.pkl", "\x80\x04}"s, "plain pickle"),
               std::tuple("config-large.json", "{}"s, "not a safetensors"),
               std::tuple("fine-tune", "weights?"s, "not a safetensors"));
  const FixtureCopy model("safetensors_f16");
  write_file(model / file, start + std::string(100, ' '));
  CHECK_THAT(refusal_of(model / file), says(file) && says(advice));
}

TEST_CASE("a folder without weights names the files and folders in it that may be models") {
  const TempDir run;
  write_file(run.path() / "training_args.bin", "");
  fs::copy(fixture("torch_legacy/pytorch_model.bin"), run.path() / "small_ft.pkl");
  CHECK_THAT(refusal_of(run.path()), says("small_ft.pkl is the model, give that file"));
  fs::copy(fixture("torch_zip"), run.path() / "checkpoint-500");
  CHECK_THAT(refusal_of(run.path()), says("has checkpoint-500/, small_ft.pkl;"));
}

TEST_CASE("an index must agree with its shards, and list the shard that is named") {
  const FixtureCopy model("safetensors_shards");
  fs::copy(model / "model-00001-of-00003.safetensors", model / "model-00001-of-00002.safetensors");
  CHECK_THAT(refusal_of(model / "model-00001-of-00002.safetensors"), says("another save"));

  const auto [from, to, fault] = GENERATE(
      std::tuple("ln_f.bias", "ln_g.bias", "wrongly lists the tensor \"transformer.ln_g.bias\""),
      std::tuple("ln_f.bias", "ln_f.weight", "ln_f."),
      std::tuple("model-00001", "model-00003", "wrongly lists"));
  replace_in(model / "model.safetensors.index.json", from, to);
  CHECK_THAT(refusal_of(model.path()), says("index.json") && says(fault));
}

TEST_CASE("zip's CRC-32 has its published values, whole or in pieces") {
  CHECK(crc32(std::as_bytes(std::span("123456789", 9))) == 0xCBF43926);
  std::vector<std::byte> bytes(1000);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = std::byte(i * i % 251);
  for (const std::size_t cut : {0, 1, 63, 64, 65, 128, 999}) {
    // From Python's zlib.crc32.
    CHECK(crc32(std::span(bytes).subspan(cut), crc32(std::span(bytes).first(cut))) == 0x5E35712B);
  }
}

TEST_CASE("damage in a torch zip fails its checksum") {
  const FixtureCopy model(GENERATE("torch_zip", "torch_zip64", "torch_views"));
  const fs::path file = model / "pytorch_model.bin";
  const auto offset = formats::open_state_dict(locate(file)).find("h.1.mlp.c_fc.weight")->offset;
  write_file(file, read_file(file).replace(offset, 64, 64, '\0'));
  CHECK(plan(model.path()));
  CHECK_THAT(refusal_of(model.path()), says("pytorch_model.bin is damaged") && says("checksum"));
  replace_in(file, "h.1.ln_1", "h.1.ln_2");
  CHECK_THAT(refusal_of(model.path()), says("pickle fails its checksum"));
}

TEST_CASE("a file that a stopped download left with zeros at its end is refused") {
  const auto [name, file] =
      GENERATE(std::pair("safetensors_f16", "model.safetensors"),
               std::pair("safetensors_shards", "model-00001-of-00003.safetensors"),
               std::pair("torch_legacy", "pytorch_model.bin"));
  const FixtureCopy model(name);
  const std::string whole = read_file(model / file);
  for (const std::size_t zeros : {whole.size() / 2, whole.size() / 4, std::size_t{500}}) {
    CAPTURE(name, zeros);
    write_file(model / file, whole.substr(0, whole.size() - zeros) + std::string(zeros, '\0'));
    CHECK_THAT(refusal_of(model.path()), says(file) && says("download"));
  }
}

TEST_CASE("a matrix of zeros is refused, but biases and padding rows of zeros are a model's own") {
  const auto zero = [](const std::string& end) {
    return [=](TinyTensor& tensor) {
      if (tensor.name.ends_with(end)) std::ranges::fill(tensor.values, 0.F);
    };
  };
  CHECK_THAT(refusal_for({.edit = zero("0.mlp.c_fc.weight")}), says("c_fc.weight is all zeros"));
  CHECK(Engine::open(ModelFolder({.edit = zero("bias")}).path()));

  // The head is the file's last tensor. With a vocabulary of 300, its last 84 rows are padding.
  const auto pad = [](TinyTensor& tensor) {
    if (tensor.name == "lm_head.weight") std::fill_n(tensor.values.rbegin(), 84 * 39, 0.F);
  };
  const ModelFolder model({.vocabulary = 384, .untied_head = true, .edit = pad});
  CHECK_THAT(refusal_of(model.path()), says("lm_head.weight ends in 3276 zeros"));
  const ModelFolder smaller;
  CHECK(Engine::open(model.path(), {.tokenizer = smaller.path()}));
}

/// Zeroes the weights that `chosen` picks in a matrix of 39 rows and 600 columns.
TinyModel with_zeros(const std::function<bool(int row, int column)>& chosen) {
  return {.layers = 1, .inner_width = 600, .edit = [=](TinyTensor& tensor) {
            if (tensor.name != "h.0.mlp.c_fc.weight") return;
            for (int i = 0; i < std::ssize(tensor.values); ++i) {
              if (chosen(i / 600, i % 600)) tensor.values[i] = 0;
            }
          }};
}

TEST_CASE("a gap that a parallel download left inside or across matrices is refused") {
  for (const auto& [start, size] : {std::pair(3100, 256), std::pair(3500, 1024), std::pair(0, 5000),
                                    std::pair(6000, 9031), std::pair(20000, 3400)}) {
    CAPTURE(start, size);
    const ModelFolder folder(with_zeros([from = start, count = size](int row, int column) {
      return row * 600 + column >= from && row * 600 + column < from + count;
    }));
    for (const Precision precision : {Precision::int8, Precision::f32}) {
      const auto engine = Engine::open(folder.path(), {.precision = precision});
      REQUIRE_FALSE(engine);
      CHECK_THAT(engine.error().message, says("c_fc.weight has a gap of zeros"));
    }
  }
}

TEST_CASE("the zeros of a pruned model are no gap") {
  std::mt19937 random(11);
  const std::vector<std::function<bool(int, int)>> prunings = {
      [](int row, int /*column*/) { return row == 3 || (row > 9 && row < 20); },
      [](int /*row*/, int column) { return column >= 100 && column < 500; },
      [](int row, int column) { return row % 5 == 2 || column >= 580; },
      [](int row, int column) { return row / 8 == 2 && column >= 200; },
      [&](int row, int /*column*/) { return row % 5 == 2 || random() % 100 == 0; },
      [&](int /*row*/, int /*column*/) { return random() % 200 != 0; }};
  for (const auto& pruning : prunings) CHECK(Engine::open(ModelFolder(with_zeros(pruning)).path()));
}

TEST_CASE("a converted file at f16 opens at its own precision with default options") {
  const TempDir folder;
  REQUIRE(convert(fixture("torch_zip"), folder.path() / "half", {.precision = Precision::f16}));
  CHECK(plan(folder.path() / "half")->precision == Precision::f16);
  CHECK(Engine::open(folder.path() / "half"));
}

TEST_CASE("ten times the tensors take about ten times the memory and the allocations") {
  const auto cost = [](int layers) {
    const ModelFolder model({.layers = layers, .heads = 1, .width = 2});
    const Location location = locate(model.path());
    const HeapWatch watch;
    const formats::Checkpoint checkpoint(location, {});
    CHECK(static_cast<std::uint64_t>(HeapWatch::peak_bytes()) <= checkpoint.memory_bytes());
    return std::pair(HeapWatch::peak_bytes(), HeapWatch::allocations());
  };
  const auto [bytes, allocations] = cost(25);
  const auto [more_bytes, more_allocations] = cost(250);
  CHECK(more_bytes < 12 * bytes);
  CHECK(more_allocations < 11 * allocations);
}

}  // namespace
}  // namespace gpt2::test
