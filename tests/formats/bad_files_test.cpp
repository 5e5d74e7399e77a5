#include "formats/fixture.hpp"
#include "support/system.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

struct Part {
  const char* fixture;
  const char* file;
};

/// A file of each kind that a model needs.
const std::vector<Part> parts = {
    {"safetensors_f16", "model.safetensors"},
    {"safetensors_f16", "config.json"},
    {"safetensors_f16", "vocab.json"},
    {"added_tokens", "tokenizer.json"},
    {"safetensors_shards", "model.safetensors.index.json"},
    {"safetensors_shards", "model-00002-of-00003.safetensors"},
    {"torch_zip", "pytorch_model.bin"},
    {"torch_legacy", "pytorch_model.bin"},
    {"torch_shards", "pytorch_model-00002-of-00002.bin"},
    {"tensorflow/models/tiny", "model.ckpt.index"},
    {"tensorflow/models/tiny", "model.ckpt.data-00000-of-00001"},
    {"tensorflow/models/tiny", "hparams.json"},
    {"tensorflow/models/tiny", "encoder.json"},
};

TEST_CASE("what a bad download leaves in a file's place is named as what it is") {
  const Part part = GENERATE(from_range(parts));
  const FixtureCopy model(part.fixture);
  for (const auto& [bytes, cause] :
       {std::pair("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        std::pair("\n<!DOCTYPE html>\n<html><title>Sign in</title>", "web page"),
        std::pair("", "is empty")}) {
    write_file(model / part.file, bytes);
    CHECK_THAT(refusal_of(model.path()), says(part.file) && says(cause));
  }
}

TEST_CASE("a file that is cut off anywhere is named, and said to be") {
  const Part part = GENERATE(from_range(parts));
  const FixtureCopy model(part.fixture);
  // Less the line break that may end a text.
  for (std::uint64_t size = fs::file_size(model / part.file) - 2; size > 0; size = size * 3 / 4) {
    CAPTURE(size);
    fs::resize_file(model / part.file, size);
    CHECK_THAT(refusal_of(model.path()), says(part.file) && says("cut off"));
  }
}

TEST_CASE("a file that is missing, a dangling link or no regular file is named") {
  const Part part = GENERATE(from_range(parts));
  const FixtureCopy model(part.fixture);
  const fs::path path = model / part.file;
  fs::remove(path);
  CHECK_THAT(refusal_of(model.path()), says(part.file));
  fs::create_directory(path);
  CHECK_THAT(refusal_of(model.path()), says(part.file));
  fs::remove(path);
  if (!make_link("nowhere", path)) return;
  CHECK_THAT(refusal_of(model.path()), says(part.file) && says("cannot open"));
  fs::remove(path);
  if (!make_pipe(path)) return;
  CHECK_THAT(refusal_of(model.path()), says(part.file) && says("not a regular file"));
}

TEST_CASE("a path that does not exist, or an empty folder, is named") {
  const TempDir folder;
  CHECK_THAT(refusal_of(folder.path() / "model.ckpt"), says("cannot open") && says("model.ckpt"));
  CHECK_THAT(refusal_of(folder.path()), says(folder.path().string()) && says("no model.safet"));
}

TEST_CASE("another file format is refused as what it is") {
  struct Foreign {
    const char* file;
    std::string start;
    const char* name;
  };
  const Foreign foreign = GENERATE(
      Foreign{"gpt2.Q8_0.gguf", "GGUF\3\0\0\0"s, "GGUF"}, Foreign{"ggml-model.bin", "lmgg", "GGML"},
      Foreign{"gpt2_124M.bin", {char(20240326 & 255), char(20240326 >> 8 & 255), 0x34, 1}, "llm.c"},
      Foreign{"tf_model.h5", "\x89HDF\r\n\x1A\n", "Keras"},
      Foreign{"flax_model.msgpack", "\x81\xABtransformer", "Flax"},
      Foreign{"model.onnx", "\x08\x07\x12\x07pytorch", "ONNX"});
  const FixtureCopy model("torch_zip");
  write_file(model / foreign.file, foreign.start + std::string(100, '\1'));
  CHECK_THAT(refusal_of(model / foreign.file), says(foreign.file) && says(foreign.name));
  fs::remove(model / "pytorch_model.bin");
  CHECK_THAT(refusal_of(model.path()), says(foreign.file) && says(foreign.name));
}

TEST_CASE("weights under an unusual name are pointed out, and an adapter needs its config") {
  const FixtureCopy model("safetensors_f16");
  fs::rename(model / "model.safetensors", model / "best.safetensors");
  CHECK_THAT(refusal_of(model.path()), says("best.safetensors is the model, give that file"));
  fs::rename(model / "best.safetensors", model / "adapter_model.safetensors");
  CHECK_THAT(refusal_of(model.path()), says("PEFT adapter"));
}

TEST_CASE("a pickled module is refused with the way to save its weights") {
  CHECK_THAT(refusal_of(fixture("odd/whole_module.pt")), says("model.state_dict()"));
}

TEST_CASE("weights that are not floats are refused by name") {
  CHECK_THAT(refusal_of(fixture("odd/int8.pt")), says("wte.weight in a type other than F32"));
}

TEST_CASE("an index of shards cannot lead out of its folder") {
  const FixtureCopy model("safetensors_shards");
  replace_in(model / "model.safetensors.index.json", "\"model-00001", "\"../model-00001");
  CHECK_THAT(refusal_of(model.path()), says("is no file beside it"));
}

TEST_CASE("a torch tensor cannot reach outside its storage") {
  // This format has no checksum, which would find the change first.
  const FixtureCopy model("torch_legacy");
  // The first tensor's place in its storage, 0, and its 27 rows.
  replace_in(model / "pytorch_model.bin", "QK\0K\x1B"s, "QK\1K\x1B"s);
  CHECK_THAT(refusal_of(model.path()), says("wte.weight lies outside its storage"));
}

TEST_CASE("a safetensors header must agree with itself, and keep to the limits") {
  const auto refusal = [](const std::string& header) {
    const FixtureCopy model("safetensors_f16");
    const std::uint64_t size = header.size();
    write_file(model / "model.safetensors",
               std::string(reinterpret_cast<const char*>(&size), 8) + header + "data");
    return refusal_of(model.path());
  };
  const auto entry = [](const std::string& name, const std::string& shape) {
    return '"' + name + R"(":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":[0,4]})";
  };
  CHECK_THAT(refusal('{' + entry("a", "[4611686018427387905]") + '}'), says("does not match"));
  CHECK_THAT(refusal('{' + entry("a", "[-1,-1]") + '}'), says("no whole number"));
  CHECK_THAT(refusal('{' + entry("a", "[1,1,1,1,1,1,1,1,1]") + '}'), says("too many dimensions"));
  CHECK_THAT(refusal('{' + entry(std::string(257, 'a'), "[1]") + '}'), says("256 bytes"));
  CHECK_THAT(refusal(R"({"a":)" + std::string(40, '[')), says("limit of 32 levels"));
  std::string many = '{' + entry("last", "[1]");
  for (int i = 0; i < 4096; ++i) many += ',' + entry(std::to_string(i), "[1]");
  CHECK_THAT(refusal(many + '}'), says("limit of 4096 tensors"));
}

TEST_CASE("a pickle that would fill the memory is stopped at the limit") {
  const FixtureCopy model("torch_legacy");
  const std::string magic = read_file(model / "pytorch_model.bin").substr(0, 14);
  // A million empty lists, and a slot in the memo that is four billion along.
  for (const std::string& rest : {std::string(1 << 20, ']'), "r\xFF\xFF\xFF\xFF."s}) {
    write_file(model / "pytorch_model.bin", magic + rest);
    CHECK_THAT(refusal_of(model.path()), says("limit of 64 MiB"));
  }
}

}  // namespace
}  // namespace gpt2::test
