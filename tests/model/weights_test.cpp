#include <algorithm>
#include <limits>

#include "formats/files/files.hpp"
#include "formats/fixture.hpp"
#include "formats/weights/state_dict.hpp"
#include "support/tiny_model.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;

std::string refusal_with(const TinyModel& model) {
  const TempDir folder;
  write_model(folder.path(), model);
  return refusal_of(folder.path());
}

TEST_CASE("weights that do not match the config are refused with both files and the difference") {
  const auto both = says("model.safetensors does not match");
  CHECK_THAT(refusal_with({.config = {{"n_positions", "64"}}}),
             both && says("config.json: wpe.weight has the shape [80, 39], not [64, 39]"));
  CHECK_THAT(refusal_with({.config = {{"n_layer", "3"}}}), both && says("no tensor h.2.ln_1"));
  CHECK_THAT(refusal_with({.config = {{"n_layer", "1"}}}), both && says("more layers"));
  CHECK_THAT(refusal_with({.config = {{"tie_word_embeddings", "false"}}}),
             both && says("no tensor lm_head.weight"));
}

TEST_CASE("a bias that is absent is an error, unless the checkpoint says that it has none") {
  const auto drop = [](TinyTensor& tensor) {
    if (tensor.name == "h.1.mlp.c_fc.bias") tensor.name.clear();
  };
  CHECK_THAT(refusal_with({.edit = drop}), says("no tensor h.1.mlp.c_fc.bias"));
}

TEST_CASE("a NaN or an infinity in any tensor is refused with the tensor's name") {
  const std::string name = GENERATE("wte.weight", "wpe.weight", "h.1.attn.c_attn.weight",
                                    "h.0.mlp.c_proj.bias", "ln_f.weight");
  const float value =
      GENERATE(std::numeric_limits<float>::quiet_NaN(), -std::numeric_limits<float>::infinity());
  const auto spoil = [&](TinyTensor& tensor) {
    if (tensor.name == name) tensor.values.back() = value;
  };
  CHECK_THAT(refusal_with({.stored_as = GENERATE(StoredAs::f32, StoredAs::f16), .edit = spoil}),
             says("tensor " + name) && says("earlier checkpoint"));
}

TEST_CASE("a vocabulary that is larger than the model's is refused with both sizes") {
  const TempDir folder;
  write_model(folder.path());
  const FixtureCopy model("torch_zip");
  for (const char* file : {"vocab.json", "merges.txt"}) {
    write_file(model / file, read_file(folder.path() / file));
  }
  CHECK_THAT(refusal_of(model.path()), says("300 tokens") && says("27"));
}

TEST_CASE("a model without vocabulary files tells whether GPT-2's own would fit") {
  const auto [size, code] =
      GENERATE(std::pair(50257, ErrorCode::no_vocabulary),
               std::pair(50304, ErrorCode::no_vocabulary), std::pair(300, ErrorCode::bad_model));
  const TempDir folder;
  write_model(folder.path(), {.layers = 1, .heads = 1, .width = 2, .vocabulary = size});
  fs::remove(folder.path() / "vocab.json");
  // Half a vocabulary is a fault, and may not be GPT-2's.
  CHECK_THAT(refusal_of(folder.path()), says("no vocab.json"));
  fs::remove(folder.path() / "merges.txt");
  CHECK(Engine::open(folder.path()).error().code == code);
  CHECK(Tokenizer::open(folder.path()).error().code == code);
}

TEST_CASE("how a file lays out its values changes no bit of the logits, at any precision") {
  // The script saves one model in these two ways.
  const Precision precision = GENERATE(Precision::int8, Precision::f16, Precision::f32);
  CHECK(logits_of(fixture("torch_views"), precision) == logits_of(fixture("torch_zip"), precision));
}

TEST_CASE("any piece of a strided tensor is that piece of its plain twin") {
  const auto views = formats::open_state_dict(locate(fixture("torch_views")));
  const auto plain = formats::open_state_dict(locate(fixture("torch_zip")));
  REQUIRE(views.tensors.size() == 28);
  for (const formats::Tensor& view : views.tensors) {
    const std::size_t count = view.bytes() / sizeof(float);
    for (std::size_t first = 0; first < count; first += 1 + first) {
      std::vector<float> values(std::min<std::size_t>(count - first, 61));
      std::vector<float> expected = values;
      view.read(first, values);
      plain.find(view.name)->read(first, expected);
      REQUIRE(values == expected);
    }
  }
}

TEST_CASE("a head that differs from the embedding is used, even if the config ties them") {
  const TempDir untied;
  const TempDir unsaid;
  write_model(untied.path(), {.untied_head = true});
  write_model(unsaid.path(),
              {.config = {{"tie_word_embeddings", GENERATE("", "true")}}, .untied_head = true});
  CHECK(logits_of(unsaid.path()) == logits_of(untied.path()));
  CHECK_THAT(notices_of(unsaid.path()), says("using the lm_head.weight"));
  CHECK_THAT(notices_of(untied.path()), !says("lm_head"));
}

TEST_CASE("a head that is a copy of the embedding stays tied, unless any one value differs") {
  const int place = GENERATE(-1, 0, 39 * 101 + 38, 8192, 300 * 39 - 1);
  const bool differs = place >= 0;
  const auto fill = [&](TinyTensor& tensor) {
    if (tensor.name != "wte.weight" && tensor.name != "lm_head.weight") return;
    std::ranges::fill(tensor.values, 0.5F);
    if (differs && tensor.name == "lm_head.weight") tensor.values[place] = 1;
  };
  const TempDir folder;
  write_model(folder.path(),
              {.config = {{"tie_word_embeddings", ""}}, .untied_head = true, .edit = fill});
  CHECK((notices_of(folder.path()).find("lm_head") != std::string::npos) == differs);
}

TEST_CASE("a vocabulary of characters must have the model's size, but for nanoGPT's padding") {
  const int size = GENERATE(300, 320, 50304, 301, 384, 50257);
  const TempDir folder;
  write_model(folder.path(), {.layers = 1, .heads = 1, .width = 2, .vocabulary = size});
  for (const char* file : {"vocab.json", "merges.txt"}) fs::remove(folder.path() / file);
  std::string characters;
  for (int code = 0x100; code < 0x100 + 300; ++code) {
    characters += {char(0xC0 | code >> 6), char(0x80 | (code & 0x3F))};
  }
  write_file(folder.path() / "characters.utf8", characters);
  if (size == 300 || size == 320 || size == 50304) {
    CHECK(Engine::open(folder.path()));
  } else {
    CHECK_THAT(refusal_of(folder.path()), says("300 tokens") && says("to " + std::to_string(size)));
  }

  fs::remove(folder.path() / "characters.utf8");
  fs::copy(fixture("nanogpt/data/letters/meta.pkl"), folder.path());
  if (size != 50304) CHECK_THAT(refusal_of(folder.path()), says("27 tokens"));
}

}  // namespace
}  // namespace gpt2::test
