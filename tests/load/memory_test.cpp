#include "formats/files/files.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"
#include "load/helpers.hpp"
#include "support/engines.hpp"
#include "support/heap.hpp"
#include "support/test.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;

/// Makes each allocation of `work` fail in turn, or one in `stride`. `work` gives a Result.
template <class Work>
void check_failing_allocations(const Work& work, int stride) {
  REQUIRE(work());
  int failures = 0;
  for (std::int64_t failing = 0;; failing += stride) {
    bool reached = false;
    bool out_of_memory = false;
    std::int64_t leaked_bytes = 0;
    {
      const HeapWatch watch(failing);
      {
        const auto result = work();
        reached = HeapWatch::allocations() > failing;
        // The standard library does without some allocations.
        out_of_memory = result || result.error().code == ErrorCode::out_of_memory;
        failures += result ? 0 : 1;
      }
      leaked_bytes = HeapWatch::held_bytes();
    }
    if (!reached) break;
    CAPTURE(failing);
    CHECK(out_of_memory);
    CHECK(leaked_bytes == 0);
  }
  CHECK(failures > 0);
}

void use_sentencepiece(const fs::path& folder) {
  fs::copy(fs::path(GPT2_SOURCE_DIR) / "tests/text/fixtures/unigram.model",
           folder / "spiece.model");
  need_sentencepiece();
}

TEST_CASE("any allocation may fail while a converted file opens from memory") {
  const std::string bytes =
      read_file(fs::path(GPT2_SOURCE_DIR) / "tests/load/fixtures/version-1-int8.safetensors");
  const std::vector<ModelFile> files = in_memory(bytes);
  check_failing_allocations([&] { return Engine::open(files, {.threads = 2}); }, 1);
}

TEST_CASE("an allocation that fails during a conversion leaves no leak and no draft") {
  const ModelFolder source({.layers = 1, .heads = 1, .width = 4, .vocabulary = 260});
  const TempDir out;
  const fs::path file = out.path() / "a";
  check_failing_allocations([&] { return convert(source.path(), file); }, 7);
  CHECK(std::distance(fs::directory_iterator(out.path()), fs::directory_iterator()) == 1);
}

TEST_CASE("a spiece.model and a tokenizer.bin load within their memory bounds") {
  const ModelFolder folder;
  if (GENERATE(true, false)) {
    write_file(folder.path() / "tokenizer.bin",
               formats::write_tokenizer_table(
                   formats::TokenizerFiles(*open_folder(folder.path())).read()));
  } else {
    use_sentencepiece(folder.path());
  }
  const auto files = open_folder(folder.path());
  const std::uint64_t bound = formats::TokenizerFiles(*files).memory_bound();
  const HeapWatch watch;
  formats::TokenizerFiles(*files).read();
  CHECK(std::uint64_t(HeapWatch::peak_bytes()) <= bound);
}

TEST_CASE("a converted file loads within its plan, and steps without allocating") {
  const ModelFolder folder({.width = 135, .vocabulary = 833});
  if (GENERATE(false, true)) use_sentencepiece(folder.path());
  const fs::path file = converted(folder.path(), folder.path(), Precision::int8);

  const HeapWatch watch;
  auto engine = Engine::open(file, {.threads = 2});
  const auto peak_bytes = std::uint64_t(HeapWatch::peak_bytes());
  REQUIRE(engine);
  CHECK(peak_bytes <= engine->plan().total_bytes);
  REQUIRE(engine->submit({.prompt = "the map", .max_tokens = 20, .seed = 1, .ignore_eos = true}));
  const std::int64_t before = HeapWatch::allocations();
  while (!engine->idle()) engine->step();
  const std::int64_t after = HeapWatch::allocations();
  CHECK(after == before);
}

TEST_CASE("converting GPT-2 takes a few megabytes", "[real]") {
  const fs::path source = real_model("gpt2");
  const TempDir out;
  const HeapWatch watch;
  converted(source, out.path(), Precision::int8);
  CHECK(std::uint64_t(HeapWatch::peak_bytes()) < MiB(16));
}

}  // namespace
}  // namespace gpt2::test
