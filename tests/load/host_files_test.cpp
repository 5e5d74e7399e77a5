#include <atomic>
#include <cfenv>
#include <cstring>
#include <list>
#include <stdexcept>
#include <thread>

#include "load/helpers.hpp"
#include "support/test.hpp"
#include "support/tiny_model.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

/// A tiny model's files, held as a game would hold them.
class Archive {
 public:
  explicit Archive(bool is_converted) {
    write_model(source_.path());
    if (is_converted) converted(source_.path(), packed_.path(), Precision::int8);
    for (const auto& entry : fs::directory_iterator((is_converted ? packed_ : source_).path())) {
      const std::string& bytes = contents_.emplace_back(read_file(entry.path()));
      files_.push_back({entry.path().filename().string(), std::as_bytes(std::span(bytes))});
    }
  }

  const fs::path& source() const { return source_.path(); }
  const std::vector<ModelFile>& in_memory() const { return files_; }

  /// Each read first asks `allow`.
  std::vector<ModelFile> with_callbacks(const std::function<bool()>& allow) const {
    std::vector<ModelFile> files;
    for (const ModelFile& file : files_) {
      const auto read = [&file, allow](std::uint64_t offset, std::span<std::byte> into) {
        if (!allow() || offset + into.size() > file.bytes.size()) return false;
        std::memcpy(into.data(), file.bytes.data() + offset, into.size());
        return true;
      };
      files.push_back({.name = file.name, .size = file.bytes.size(), .read = read});
    }
    return files;
  }

 private:
  TempDir source_;
  TempDir packed_;
  std::list<std::string> contents_;
  std::vector<ModelFile> files_;
};

TEST_CASE("a model in memory or behind callbacks is the model on the disk") {
  const Archive archive(GENERATE(false, true));
  const auto files =
      GENERATE(false, true) ? archive.in_memory() : archive.with_callbacks([] { return true; });
  CHECK(logit_bits(Engine::open(files)) == logit_bits(Engine::open(archive.source())));
  CHECK(plan(files)->weights_bytes == plan(archive.source())->weights_bytes);
  CHECK(encode(*Tokenizer::open(files), "the sea") ==
        encode(open_tokenizer(archive.source()), "the sea"));
}

TEST_CASE("an engine needs the host's files only while it opens") {
  Result<Engine> engine = Engine::open(Archive(true).in_memory());
  const auto bits = logit_bits(std::move(engine));
  CHECK(bits == logit_bits(Engine::open(Archive(false).source())));
}

TEST_CASE("read callbacks run one at a time, in the host's floating-point mode") {
  const Archive archive(GENERATE(false, true));
  std::atomic<int> inside = 0;
  std::atomic<int> faults = 0;
  const auto files = archive.with_callbacks([&] {
    if (++inside > 1 || std::fegetround() != FE_UPWARD) ++faults;
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    --inside;
    return true;
  });
  std::fesetround(FE_UPWARD);
  Result<Engine> engine = Engine::open(files, {.threads = 4});
  const bool planned = bool(plan(files));
  std::fesetround(FE_TONEAREST);

  CHECK(planned);
  CHECK(faults == 0);
  const auto bits = logit_bits(std::move(engine));
  CHECK(bits == logit_bits(Engine::open(archive.source())));
}

TEST_CASE("any one read that fails or throws gives an error value") {
  const Archive archive(GENERATE(false, true));
  const bool throws = GENERATE(false, true);
  int reads = 0;
  int failing = -1;
  const auto files = archive.with_callbacks([&] {
    if (reads++ != failing) return true;
    if (throws) throw std::runtime_error("the disc is scratched");
    return false;
  });
  REQUIRE(Engine::open(files, {.threads = 2}));
  const int all_reads = reads;

  for (failing = 0; failing < all_reads; failing += 1 + failing / 50) {
    reads = 0;
    CAPTURE(failing);
    CHECK_THAT(error_of(Engine::open(files, {.threads = 2})),
               ContainsSubstring(throws ? "the disc is scratched" : "its callback failed"));
  }
}

TEST_CASE("a wrong list of files is refused, saying what is wrong") {
  const Archive archive(false);
  std::vector<ModelFile> files = archive.in_memory();
  files.push_back(files.front());
  CHECK_THAT(error_of(Engine::open(files)), StartsWith("invalid_input: two of"));
  files.back() = {.name = "extra", .size = 5};
  CHECK_THAT(error_of(Engine::open(files)), StartsWith("invalid_input: give extra either"));
  files.pop_back();
  std::erase_if(files, [](const ModelFile& file) { return file.name == "config.json"; });
  CHECK_THAT(error_of(Engine::open(files)), ContainsSubstring("has no config.json"));
  files.clear();
  CHECK_THAT(error_of(plan(files)), StartsWith("invalid_input"));
}

}  // namespace
}  // namespace gpt2::test
