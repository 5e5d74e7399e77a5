#include "base/failure.hpp"
#include "formats/checkpoint.hpp"
#include "formats/encodings/json.hpp"
#include "formats/files/files.hpp"
#include "formats/fixture.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "support/heap.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;

/// One of each reader, and of each search for a config or a vocabulary.
const std::vector<const char*> layouts = {"safetensors_shards", "torch_zip64",
                                          "torch_legacy",       "nanogpt/out",
                                          "peft/unmerged",      "tensorflow/checkpoint/shards"};

TEST_CASE("a model of any format holds no more than it counts, while it is opened and checked") {
  const Location location = locate(fixture(GENERATE(from_range(layouts))));
  const HeapWatch watch;
  const formats::Checkpoint model(location, {});
  model.state_dict.verify([](double /*done*/) {});
  const auto peak_bytes = static_cast<std::uint64_t>(HeapWatch::peak_bytes());
  // Tiny headers are far from what a JSON walk may take, which would hide any other miscount.
  CHECK(peak_bytes <= model.memory_bytes() - json::walk_bytes + (160 << 10));
}

TEST_CASE("a pickle of many objects is counted in full") {
  const FixtureCopy copy("torch_legacy");
  // In the pickle after the magic number, which holds a version: a long list, then dropped.
  std::string filler = "(";
  for (int i = 0; i < 40'000; ++i) filler += "]\x94\x8C\x14twenty bytes of text\x86";
  replace_in(copy / "pytorch_model.bin", "M\xE9\x03.", filler + "t0M\xE9\x03.");

  const Location location = locate(copy.path());
  const HeapWatch watch;
  const formats::Checkpoint model(location, {});
  const auto peak_bytes = static_cast<std::uint64_t>(HeapWatch::peak_bytes());
  CHECK(peak_bytes > 8 * json::walk_bytes);
  CHECK(peak_bytes <= model.memory_bytes());
}

TEST_CASE("a vocabulary of characters holds no more than its bound") {
  const auto folder = open_folder(fixture("nanogpt/data/letters"));
  const std::uint64_t bound = formats::TokenizerFiles(*folder).memory_bound();
  const HeapWatch watch;
  formats::TokenizerFiles(*folder).read();
  CHECK(static_cast<std::uint64_t>(HeapWatch::peak_bytes()) <= bound);
}

TEST_CASE("a JSON walk keeps to its bound even as it fails") {
  const auto quoted = [](std::size_t bytes) { return '"' + std::string(bytes, 'a') + '"'; };
  const std::string breaks(1024, '\n');
  std::vector<std::string> texts = {"{\"k\":" + std::string(65'000, '\n') + 'x'};
  // The parser holds one value and all up to the next, beside the names on the way there.
  for (std::size_t bytes = 28 << 10; bytes < 42 << 10; bytes += 500) {
    const std::string way = '{' + quoted(30'000) + ":{" + quoted(30'000) + ":[";
    texts.push_back(way + breaks + quoted(bytes) + breaks + std::string(bytes, ' ') + 'x');
    texts.push_back(way + quoted(bytes) + breaks + std::string(bytes, ' ') + "true");
    texts.push_back(way + std::string(bytes, '9') + "e9999]");
  }

  const TempDir folder;
  for (const std::string& text : texts) {
    write_file(folder.path() / "a.json", text);
    const auto source = open_folder(folder.path())->find("a.json");
    const HeapWatch watch;
    CHECK_THROWS_AS(json::walk(*source, [](json::Path, const json::Value&) {}), Failure);
    CHECK(static_cast<std::uint64_t>(HeapWatch::peak_bytes()) <= json::walk_bytes);
  }
}

TEST_CASE("any allocation may fail while a format is read, for an error value and no leak") {
  const fs::path path = fixture(GENERATE(from_range(layouts)));
  CAPTURE(path);
  const auto attempt = [&] {
    const Result<Plan> planned = plan(path, {.threads = 1});
    return planned ? std::nullopt : std::optional(planned.error().code);
  };
  REQUIRE_FALSE(attempt());

  // Every one at first. Later they repeat, tensor after tensor.
  for (std::int64_t failing = 0;; failing += 1 + failing / 256) {
    std::optional<ErrorCode> code;
    std::int64_t allocations = 0;
    std::int64_t held_bytes = 0;
    {
      const HeapWatch watch(failing);
      code = attempt();
      allocations = HeapWatch::allocations();
      held_bytes = HeapWatch::held_bytes();
    }
    if (allocations <= failing) break;
    CAPTURE(failing);
    REQUIRE(code == ErrorCode::out_of_memory);
    REQUIRE(held_bytes == 0);
  }
}

}  // namespace
}  // namespace gpt2::test
