#include <algorithm>

#include "formats/fixture.hpp"
#include "support/system.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;

TEST_CASE("each format gives its own library's logits, from its folder or any of its files") {
  const fs::path folder =
      fixture(GENERATE("safetensors_shards", "safetensors_f16", "safetensors_bf16", "added_tokens",
                       "torch_zip", "torch_zip64", "torch_legacy", "torch_shards", "torch_views",
                       "torch_protocol_5", "nanogpt/out", "nanogpt/out-bias"));
  check_logits(folder, folder / "logits.txt");
  for (const auto& file : fs::directory_iterator(folder)) {
    // These two are the tests' own records.
    if (file.path().stem() == "logits" || file.path().stem() == "ids") continue;
    check_logits(file.path(), folder / "logits.txt");
  }
}

TEST_CASE("a file's format is told by its bytes, and the file that is given is the one read") {
  const FixtureCopy model("torch_zip");
  fs::copy(fixture("safetensors_f16/model.safetensors"), model / "other.bin");
  fs::copy(fixture("torch_legacy/pytorch_model.bin"), model / "epoch 3");
  write_file(model / "training_args.bin", "not weights");
  check_logits(model / "other.bin", fixture("safetensors_f16/logits.txt"));
  check_logits(model / "epoch 3", fixture("torch_legacy/logits.txt"));
  check_logits(model / "training_args.bin", model / "logits.txt");

  fs::rename(model / "other.bin", model / "model.safetensors");
  check_logits(model.path(), fixture("safetensors_f16/logits.txt"));
}

TEST_CASE("a snapshot of symbolic links opens") {
  const TempDir snapshot;
  for (const auto& file : fs::directory_iterator(fixture("safetensors_shards"))) {
    if (!make_link(file.path(), snapshot.path() / file.path().filename())) {
      skip("this system lets us make no symbolic link");
    }
  }
  check_logits(snapshot.path() / "model-00002-of-00003.safetensors",
               snapshot.path() / "logits.txt");
}

TEST_CASE("a pickle's calls are never made, and what lies beside its state dict is ignored") {
  check_logits(fixture("odd/payload.ckpt"), fixture("odd/logits.txt"));
  CHECK_FALSE(fs::exists("unpickled"));
}

TEST_CASE("added tokens and a resized embedding tokenize as in transformers") {
  const std::string line = read_file(fixture("added_tokens/ids.txt"));
  const std::string text = line.substr(0, line.find(' '));
  const auto engine = Engine::open(fixture("added_tokens"));
  REQUIRE(engine);
  const auto tokens = engine->tokenizer().encode(text);
  REQUIRE(tokens);
  std::string ids;
  for (const Token token : *tokens) ids += ' ' + std::to_string(token);
  CHECK(text + ids + '\n' == line);
}

TEST_CASE("a nanoGPT run finds its characters in its data set, or beside itself") {
  const FixtureCopy nanogpt("nanogpt");
  CHECK_THAT(notices_of(nanogpt / "out"), says("data/letters"));
  if (GENERATE(false, true))
    fs::rename(nanogpt / "data/letters/meta.pkl", nanogpt / "out/meta.pkl");

  const auto tokenizer = Tokenizer::open(nanogpt / "out/ckpt.pt");
  REQUIRE(tokenizer);
  // The places of these in the script's sorted list of characters.
  const std::vector<Token> tokens = {3, 1, 22, 23, 24, 25, 26, 2, 0};
  CHECK(*tokenizer->encode("a téж語🙂!\n") == tokens);
  CHECK(*tokenizer->decode(tokens) == "a téж語🙂!\n");
}

TEST_CASE("a character that a nanoGPT model never saw is refused by name") {
  const auto tokenizer = Tokenizer::open(fixture("nanogpt/data/letters"));
  REQUIRE(tokenizer);
  CHECK(tokenizer->encode("aZ").error().code == ErrorCode::invalid_input);
  CHECK_THAT(tokenizer->encode("aZ").error().message, says("\"Z\" (U+005A)"));
  CHECK_THAT(tokenizer->encode("a\xFF").error().message, says("not UTF-8"));
}

TEST_CASE("a nanoGPT model of characters generates, with or without a prompt") {
  auto engine = Engine::open(fixture("nanogpt/out"));
  REQUIRE(engine);
  std::string text;
  for (const Event& event :
       engine->stream({.prompt = GENERATE("abc", ""), .max_tokens = 20, .seed = 1})) {
    if (event.error != nullptr) FAIL(event.error->message);
    text += event.text;
  }
  CHECK(engine->tokenizer().encode(text)->size() == 20);
}

TEST_CASE("a nanoGPT run without its characters says where it looked") {
  const FixtureCopy nanogpt("nanogpt");
  fs::remove_all(nanogpt / "data");
  CHECK_THAT(refusal_of(nanogpt / "out"), says("meta.pkl") && says("../data/letters"));
}

TEST_CASE("config and vocabulary files may have a byte-order mark and CRLF") {
  const auto [name, logits] = GENERATE(std::pair("safetensors_shards", "logits.txt"),
                                       std::pair("added_tokens", "logits.txt"),
                                       std::pair("tensorflow/models/tiny", "model.ckpt.txt"));
  const FixtureCopy model(name);
  for (const auto& file : fs::directory_iterator(model.path())) {
    const fs::path& path = file.path();
    if (path.extension() != ".json" && path.extension() != ".bpe" && path.stem() != "merges" &&
        path.filename() != "checkpoint") {
      continue;
    }
    std::string saved = "\xEF\xBB\xBF";
    for (const char letter : read_file(path))
      saved += letter == '\n' ? "\r\n" : std::string{letter};
    write_file(path, saved);
  }
  check_logits(model.path(), model / logits);
}

TEST_CASE("a real folder with a width of 2 and no token for most bytes runs") {
  const fs::path folder = shared_data("hf-tiny");
  auto engine = Engine::open(folder);
  REQUIRE(engine);
  int tokens = 0;
  for (const Event& event : engine->stream({.max_tokens = 9, .seed = 1, .ignore_eos = true})) {
    REQUIRE(event.error == nullptr);
    tokens += event.token ? 1 : 0;
  }
  CHECK(tokens == 9);
}

}  // namespace
}  // namespace gpt2::test
