#include <cstring>
#include <nlohmann/json.hpp>

#include "formats/files/crc32c.hpp"
#include "load/helpers.hpp"
#include "support/test.hpp"
#include "support/tiny_model.hpp"
#include "text/tokenizer_folder.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

const fs::path& fixtures() {
  static const fs::path folder = fs::path(GPT2_SOURCE_DIR) / "tests/load/fixtures";
  return folder;
}

std::string version_1() { return read_file(fixtures() / "version-1-int8.safetensors"); }

struct Place {
  std::string name;
  std::size_t begin;
  std::size_t end;
};

std::vector<Place> tensors_of(const std::string& file) {
  std::uint64_t size = 0;
  std::memcpy(&size, file.data(), sizeof size);
  const auto header = nlohmann::ordered_json::parse(file.substr(sizeof size, size));
  std::vector<Place> places;
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const auto offsets = entry.at("data_offsets").get<std::vector<std::size_t>>();
    places.push_back({name, sizeof size + size + offsets[0], sizeof size + size + offsets[1]});
  }
  return places;
}

/// Makes the checksums right again, as a faulty writer would.
std::string sealed(std::string file) {
  std::vector<Place> places = tensors_of(file);
  const std::size_t table = places[0].begin;
  places[0] = {"header", 0, table};
  for (std::size_t i = 0; i < places.size(); ++i) {
    const auto bytes = std::span(file).subspan(places[i].begin, places[i].end - places[i].begin);
    const std::uint32_t crc = crc32c(std::as_bytes(bytes));
    std::memcpy(&file[table + i * sizeof crc], &crc, sizeof crc);
  }
  return file;
}

std::string replaced(std::string file, std::string_view original, std::string_view replacement) {
  REQUIRE(file.find(original) != std::string::npos);
  return file.replace(file.find(original), original.size(), replacement);
}

std::string refusal(const std::string& file, Precision precision = Precision::int8) {
  return error_of(
      Engine::open(in_memory(file), {.context = 4, .threads = 1, .precision = precision}));
}

// The logits are those of make_expected_logits.py, which reads the file by its documentation.
TEST_CASE("a file of each format version opens, and gives its logits") {
  const std::string name = GENERATE("version-1-int8", "version-2-int8");
  const auto expected = nlohmann::json::parse(read_file(fixtures() / (name + ".json")));
  auto engine = Engine::open(fixtures() / (name + ".safetensors"));
  REQUIRE(error_of(engine) == "no error");
  const Tokens tokens = encode(engine->tokenizer(), expected.at("text").get<std::string>());
  REQUIRE(tokens == expected.at("tokens").get<Tokens>());

  std::vector<float> last;
  const auto keep = [&](std::size_t /*position*/, std::span<const float> logits) {
    last.assign(logits.begin(), logits.end());
  };
  REQUIRE(engine->score({.tokens = tokens, .on_logits = keep}));
  const auto logits = expected.at("last_logits").get<std::vector<float>>();
  REQUIRE(last.size() == logits.size());
  // The script does not round activations to 8 bits.
  for (std::size_t i = 0; i < last.size(); ++i) {
    CHECK(last[i] == Catch::Approx(logits[i]).margin(0.05));
  }
}

TEST_CASE("one wrong bit in any tensor of a converted file is reported with the tensor's name") {
  const TempDir folder;
  write_model(folder.path(), {.layers = 1});
  const Precision precision = GENERATE(Precision::int8, Precision::f16, Precision::f32);
  const std::string file = read_file(converted(folder.path(), folder.path(), precision));
  REQUIRE(refusal(file, precision) == "no error");

  for (const Place& tensor : tensors_of(file)) {
    // The last is beyond the context's positions, and in a float it is the exponent's top bit.
    for (const std::size_t at : {tensor.begin, tensor.end - 1}) {
      std::string damaged = file;
      damaged[at] ^= 0x40;
      const std::string name = tensor.name == "checksums" ? "" : "tensor " + tensor.name + " ";
      CHECK_THAT(refusal(damaged, precision), StartsWith("bad_model: game.model is damaged") &&
                                                  ContainsSubstring(name) &&
                                                  ContainsSubstring("checksum"));
    }
  }
}

TEST_CASE("a converted file with a wrong header, or the wrong length, is refused") {
  const std::string file = version_1();
  for (std::size_t at = 0; at < tensors_of(file)[0].begin; at += 3) {
    std::string damaged = file;
    damaged[at] = static_cast<char>(damaged[at] ^ 1 << at % 8);
    CHECK_THAT(refusal(damaged), StartsWith("bad_model"));
  }
  for (const std::size_t size : {std::size_t{20}, std::size_t{200}, file.size() - 1}) {
    CHECK_THAT(refusal(file.substr(0, size)), ContainsSubstring("cut off"));
  }
  CHECK_THAT(refusal(file + '\n'), ContainsSubstring("is damaged"));
}

TEST_CASE("a converted file that another tool has saved again is refused as such") {
  const std::string file = version_1();
  const std::size_t data = tensors_of(file)[0].begin;
  const auto original = nlohmann::ordered_json::parse(file.substr(8, data - 8));
  auto bare = original;
  bare.erase("__metadata__");
  auto reordered = original;
  reordered.erase("checksums");
  reordered["checksums"] = original.at("checksums");
  auto annotated = original;
  annotated["__metadata__"]["author"] = "me";

  for (const std::string& header :
       {original.dump(1), bare.dump(), reordered.dump(), annotated.dump()}) {
    std::string saved(8, '\0');
    const std::uint64_t size = header.size();
    std::memcpy(saved.data(), &size, sizeof size);
    saved.append(header).append(file, data);
    CHECK_THAT(refusal(saved), StartsWith("bad_model") &&
                                   ContainsSubstring("another tool has rewritten it") &&
                                   ContainsSubstring("convert the original model again"));
  }
}

TEST_CASE("a converted file of a newer format version is refused as such") {
  const std::string file =
      replaced(version_1(), R"("1","precision":"int8")", R"("3","precision":"int4")");
  CHECK_THAT(refusal(file), StartsWith("bad_model: game.model is from a newer libgpt2") &&
                                ContainsSubstring("format version is 3"));
  CHECK_THAT(error_of(Tokenizer::open(in_memory(file))), ContainsSubstring("newer libgpt2"));
}

TEST_CASE("a converted file whose checksums are right is still checked") {
  const std::string file = version_1();
  REQUIRE(sealed(file) == file);
  const auto starting = [&](std::string_view name, std::string_view bytes) {
    const std::vector<Place> tensors = tensors_of(file);
    const std::size_t at = std::ranges::find(tensors, name, &Place::name)->begin;
    return sealed(std::string(file).replace(at, bytes.size(), bytes));
  };
  CHECK_THAT(refusal(starting("wte.weight.exact_inputs", "\x7F")),
             ContainsSubstring("names the input 127"));
  CHECK_THAT(refusal(starting("wte.weight.scales", "\xFF\x7F")),
             ContainsSubstring("wte.weight.scales holds NaN"));
  CHECK_THAT(refusal(starting("wte.weight.scales", "\x01\x90")),
             ContainsSubstring("wte.weight.scales holds a negative scale"));
  CHECK_THAT(refusal(sealed(replaced(file, "weight.exact\"", "weight.other\""))),
             ContainsSubstring("no tensor wte.weight.exact"));
  CHECK_THAT(refusal(sealed(replaced(file, "\"I8\"", "\"U8\""))), StartsWith("bad_model"));
  CHECK_THAT(refusal(sealed(replaced(file, "\"int8\"", "\"f32\" ")), Precision::f32),
             StartsWith("bad_model"));
}

TEST_CASE("the shares of a text's pieces, in any order, add up to its CRC-32C") {
  // The check value in the catalogue of CRCs.
  CHECK(crc32c(std::as_bytes(std::span("123456789", 9))) == 0xE3069283);
  const std::string file = version_1();
  const auto bytes = std::as_bytes(std::span(file));
  std::uint32_t byte_by_byte = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) {
    byte_by_byte = crc32c(bytes.subspan(i, 1), byte_by_byte);
  }
  for (std::size_t cut = 0; cut < bytes.size(); cut += 997) {
    CHECK((crc32c_share(crc32c(bytes.first(cut)), bytes.size() - cut) ^
           crc32c(bytes.subspan(cut))) == byte_by_byte);
  }
}

}  // namespace
}  // namespace gpt2::test
