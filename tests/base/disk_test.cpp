#include "formats/files/disk.hpp"

#include <array>

#include "base/shared_library.hpp"
#include "gpt2/convert.hpp"
#include "support/engines.hpp"
#include "support/test.hpp"

namespace gpt2::test {
namespace {

namespace fs = std::filesystem;
using Catch::Matchers::ContainsSubstring;

TEST_CASE("a path with spaces and letters of no single code page opens, and is named in UTF-8") {
  const TempDir home;
  const fs::path folder = home.path() / u8"мои модели 模型 🙂";
  fs::create_directory(folder);
  write_model(folder);
  Engine original = open(folder);

  const fs::path file = folder / u8"роман é.safetensors";
  REQUIRE(convert(folder, file));
  Engine converted = open(file);
  CHECK(logits_of(converted, {1, 2, 3}) == logits_of(original, {1, 2, 3}));
  CHECK_THAT(convert(file, file).error().message,
             ContainsSubstring("роман é.safetensors is the source"));

  // With no usual name left, the folder is listed.
  fs::remove(file);
  fs::rename(folder / "model.safetensors", folder / u8"веса.safetensors");
  CHECK_THAT(Engine::open(folder).error().message,
             ContainsSubstring("мои модели 模型 🙂") &&
                 ContainsSubstring("веса.safetensors"));
}

TEST_CASE("a file is written and read beyond 4 GiB") {
  const TempDir folder;
  constexpr std::uint64_t offset = GiB(4) + 5;
  std::error_code error;
  DiskFile file;
  REQUIRE_FALSE(file.create(folder.path() / "large"));
  CHECK(DiskFile().create(folder.path() / "large") == std::errc::file_exists);
  CHECK(file.write(offset, std::as_bytes(std::span("end", 3)), error) == 3);
  file.close();

  REQUIRE_FALSE(file.open_to_read(folder.path() / "large"));
  CHECK(file.size(error) == offset + 3);
  std::array<char, 8> bytes{};
  CHECK(file.read(offset + 1, std::as_writable_bytes(std::span(bytes)), error) == 2);
  CHECK(bytes.data() == std::string("nd"));
  CHECK(file.read(offset + 3, std::as_writable_bytes(std::span(bytes)), error) == 0);
  CHECK_FALSE(error);
}

TEST_CASE("a shared library gives its functions, and a missing one is named") {
#if defined(_WIN32)
  const std::string name = "msvcrt.dll";
#elif defined(__APPLE__)
  const std::string name = "libSystem.B.dylib";
#else
  const std::string name = "libc.so.6";
#endif
  const auto library = SharedLibrary::open(name);
  REQUIRE(library);
  CHECK(library->find<int(int)>("abs")(-3) == 3);
  CHECK(library->find<void()>("no_such_function") == nullptr);

  std::string why;
  CHECK_FALSE(SharedLibrary::open("no-such-library", &why));
  CHECK_THAT(why, ContainsSubstring("no-such-library"));
}

}  // namespace
}  // namespace gpt2::test
