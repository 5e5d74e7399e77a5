#include <algorithm>
#include <fstream>

#include "formats/files/crc32c.hpp"
#include "formats/files/disk.hpp"
#include "formats/files/files.hpp"
#include "formats/fixture.hpp"
#include "formats/weights/state_dict.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;

constexpr const char* data_suffix = ".data-00000-of-00001";

/// Writable, whatever the original's permissions.
void copy_files(const fs::path& from, const fs::path& to) {
  for (const auto& file : fs::directory_iterator(from)) {
    write_file(to / file.path().filename(), read_file(file.path()));
  }
}

auto names_base(const char* model) { return says(text_of(fs::path("models") / model)); }

TEST_CASE("CRC-32C gives the values of RFC 3720, whole or in pieces") {
  std::array<std::byte, 32> bytes{};
  CHECK(crc32c(bytes) == 0x8A9136AA);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = std::byte(i);
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    const std::span all(bytes);
    CHECK(crc32c(all.subspan(cut), crc32c(all.first(cut))) == 0x46DD794E);
  }
}

TEST_CASE(
    "a TensorFlow checkpoint gives TensorFlow's logits, from its folder, prefix or any file") {
  const fs::path folder = fixture("tensorflow/models/tiny");
  check_logits(folder, folder / "model.ckpt.txt");
  check_logits(folder / "model.ckpt", folder / "model.ckpt.txt");
  for (const auto& file : fs::directory_iterator(folder)) {
    if (file.path().extension() != ".txt") check_logits(file.path(), folder / "model.ckpt.txt");
  }
}

TEST_CASE("a TensorFlow checkpoint may be in shards, and of 16-bit floats") {
  const fs::path folder = fixture("tensorflow/checkpoint/shards");
  check_logits(folder, folder / "model-1.txt");
}

TEST_CASE("a run takes the step that is asked for, else the one named, else the highest") {
  const FixtureCopy project("tensorflow");
  const fs::path run = project / "checkpoint/run1";
  write_file(run / "model-809.meta", "a graph");
  for (const char* suffix : {"", ".index", data_suffix, ".meta"}) {
    check_logits(run / (std::string("model-809") + suffix), run / "model-809.txt");
  }

  for (const std::string path : {"model-809", "/content/gpt-2/checkpoint/run1/model-809",
                                 R"(C:\\Users\\\320\257\\checkpoint\\run1\\model-809)"}) {
    write_file(run / "checkpoint", "model_checkpoint_path: \"" + path + "\"\r\n");
    check_logits(run, run / "model-809.txt");
    CHECK_THAT(notices_of(run), says("using model-809, which the file `checkpoint`"));
  }

  write_file(run / "checkpoint", "model_checkpoint_path: \"model-5000\"\n");
  CHECK_THAT(notices_of(run), says("using model-1000, the highest") && says("model-5000"));
  fs::remove(run / "checkpoint");
  write_file(run / "._model-9999.index", "macOS");
  check_logits(run, run / "model-1000.txt");
}

TEST_CASE("a run finds its config and vocabulary with the base model of its own size") {
  const FixtureCopy project("tensorflow");
  copy_files(project / "models/tiny", project / "models/larger");
  replace_in(project / "models/larger/hparams.json", "\"n_layer\": 2", "\"n_layer\": 3");
  write_file(project / "models/broken/hparams.json", "{");

  fs::path run = project / "checkpoint/run1";
  if (GENERATE(false, true)) {
    fs::rename(run, project / "models/novel");
    run = project / "models/novel";
  }
  check_logits(run, run / "model-1000.txt");
  CHECK_THAT(notices_of(run), names_base("tiny") && !names_base("larger"));

  fs::remove(run / (std::string("model-1000") + data_suffix));
  const auto tokenizer = Tokenizer::open(run / "model-1000");
  REQUIRE(tokenizer);
  CHECK(*tokenizer->encode("cab") == std::vector<Token>{2, 0, 1});
}

TEST_CASE("a run whose base models disagree on the heads is refused until it has its own config") {
  const FixtureCopy project("tensorflow");
  copy_files(project / "models/tiny", project / "models/other");
  const std::string heads = "\"n_head\": ";
  const std::string hparams = read_file(project / "models/tiny/hparams.json");
  replace_in(project / "models/other/hparams.json",
             hparams.substr(hparams.find(heads), heads.size() + 1), heads + '1');

  const fs::path run = project / "models/novel";
  fs::rename(project / "checkpoint/run1", run);
  CHECK_THAT(refusal_of(run), says("n_head: 1 in") && names_base("other") && names_base("tiny") &&
                                  says("copy the hparams.json"));
  write_file(run / "hparams.json", hparams);
  check_logits(run, run / "model-1000.txt");
  CHECK_THAT(notices_of(run), names_base("tiny") && !names_base("other"));
}

TEST_CASE("a run whose base models have different vocabularies is refused, naming both") {
  const FixtureCopy project("tensorflow");
  const fs::path run = project / "checkpoint/run1";
  copy_files(project / "models/tiny", project / "models/other");
  check_logits(run, run / "model-1000.txt");
  replace_in(project / "models/other/encoder.json", "\"a\"", "\"A\"");
  CHECK_THAT(refusal_of(run), names_base("other") && names_base("tiny") && says("`tokenizer`"));
  CHECK(Engine::open(run, {.tokenizer = project / "models/tiny"}));
}

TEST_CASE("two checkpoints of the same step are refused, naming both") {
  const FixtureCopy run("tensorflow/checkpoint/run1");
  fs::remove(run / "checkpoint");
  fs::copy(run / "model-1000.index", run / "other-1000.index");
  CHECK_THAT(refusal_of(run.path()), says("both model-1000 and other-1000"));
}

TEST_CASE("the error for a cut-off data file gives its whole size") {
  const FixtureCopy run("tensorflow/checkpoint/run1");
  const fs::path data = run / (std::string("model-1000") + data_suffix);
  const std::string whole = std::to_string(fs::file_size(data));
  fs::resize_file(data, 1000);
  CHECK_THAT(refusal_of(run.path()), says("1000 of its " + whole + " bytes"));
}

TEST_CASE("a run needs no base model if it has copies of its files, and else says what it lacks") {
  const FixtureCopy run("tensorflow/checkpoint/run1");
  CHECK_THAT(refusal_of(run.path()), says("no hparams.json"));
  fs::copy(fixture("tensorflow/models/tiny/hparams.json"), run.path());
  CHECK_THAT(refusal_of(run.path()), says("no tokenizer"));
  for (const char* file : {"encoder.json", "vocab.bpe"}) {
    fs::copy(fixture("tensorflow/models/tiny") / file, run.path());
  }
  check_logits(run.path(), run / "model-1000.txt");
}

TEST_CASE("one wrong bit in TensorFlow's data fails the load, but not the plan, which reads none") {
  const FixtureCopy model("tensorflow/models/tiny");
  const fs::path data = model / (std::string("model.ckpt") + data_suffix);
  std::string bytes = read_file(data);
  bytes[GENERATE(0, 5000, 17228)] ^= 1;
  write_file(data, bytes);
  CHECK(plan(model.path()));
  CHECK_THAT(refusal_of(model.path()), says(text_of(data)) && says("fails its checksum"));
}

TEST_CASE("one wrong bit in TensorFlow's index is found") {
  const FixtureCopy model("tensorflow/models/tiny");
  replace_in(model / "model.ckpt.index", "c_attn", "b_attn");
  CHECK_THAT(refusal_of(model.path()), says("model.ckpt.index is damaged") && says("checksum"));
}

TEST_CASE("a load can be cancelled while checksums are checked") {
  const FixtureCopy model("tensorflow/models/tiny");
  // In the last tensor, so that a check which ran to its end would report it.
  const fs::path data = model / (std::string("model.ckpt") + data_suffix);
  std::string bytes = read_file(data);
  bytes.back() ^= 1;
  write_file(data, bytes);
  const auto engine =
      Engine::open(model.path(), {.on_progress = [](double done) { return done == 0; }});
  CHECK(engine.error().code == ErrorCode::cancelled);
}

TEST_CASE("a real run resolves to step 4614, with or without its checkpoint file") {
  const fs::path original = shared_data("finetune/checkpoint/run1");
  const fs::path base = shared_data("openai/124M");
  const fs::path larger = shared_data("openai/355M");
  const TempDir project;
  const fs::path run = project.path() / "checkpoint/run1";
  copy_files(original, run);
  if (GENERATE(false, true)) fs::remove(run / "checkpoint");
  const std::string data = std::string("model-4614") + data_suffix;
  CHECK_THAT(refusal_of(run), says("lacks " + data));

  // A plan reads no weights, so a file that is one hole will do.
  write_file(run / data, "");
  fs::resize_file(run / data, 497'759'232);
  CHECK(plan(run).error().code == ErrorCode::no_vocabulary);
  CHECK(Tokenizer::open(run).error().code == ErrorCode::no_vocabulary);
  const auto alone = plan(run, {.tokenizer = base});
  REQUIRE(alone);
  CHECK(alone->model.heads == 12);

  copy_files(base, project.path() / "models/124M");
  copy_files(larger, project.path() / "models/0 comes first");
  CHECK(plan(run));
  CHECK(*Tokenizer::open(run)->encode("The dog") == std::vector<Token>{464, 3290});
}

TEST_CASE("OpenAI's real 355M index matches its hparams.json") {
  const fs::path original = shared_data("openai/355M");
  const fs::path vocabulary = shared_data("openai/124M");
  const TempDir folder;
  copy_files(original, folder.path());
  const fs::path data = folder.path() / (std::string("model.ckpt") + data_suffix);
  write_file(data, "");
  fs::resize_file(data, std::uint64_t{4} * 354'823'168);
  const auto planned = plan(folder.path(), {.tokenizer = vocabulary});
  REQUIRE(planned);
  CHECK(planned->model.layers == 24);
  CHECK(planned->model.heads == 16);
}

TEST_CASE("OpenAI's real 124M checkpoint passes its checksums and gives the published text",
          "[real]") {
  const fs::path original = shared_data("openai/124M");
  const fs::path hugging_face = real_model("gpt2");
  const TempDir folder;
  copy_files(original, folder.path());

  // The data file is Hugging Face's tensors, laid at the index's offsets.
  const auto weights = formats::open_state_dict(locate(hugging_face));
  const auto index = formats::open_state_dict(locate(original), formats::Need::shapes);
  const fs::path data = folder.path() / (std::string("model.ckpt") + data_suffix);
  std::ofstream file(data, std::ios::binary);
  for (const formats::Tensor& tensor : index.tensors) {
    const formats::Tensor* from = weights.find(tensor.name);
    REQUIRE(from != nullptr);
    std::string bytes(from->bytes(), '\0');
    from->source->read(from->offset, std::as_writable_bytes(std::span(bytes)));
    file.seekp(static_cast<std::streamoff>(tensor.offset)) << bytes;
  }
  file.close();
  CHECK(fs::file_size(data) == 497'759'232);

  auto engine = Engine::open(folder.path() / "model.ckpt", {.precision = Precision::f32});
  INFO(engine.error().message);
  REQUIRE(engine);
  std::string text;
  for (const Event& event :
       engine->stream({.prompt = "Alan Turing theorized that computers would one day become",
       .max_tokens = 8,
       .temperature = 0})) {
    text += event.text;
  }
  CHECK(text == " the most powerful machines on the planet.");
}

}  // namespace
}  // namespace gpt2::test
