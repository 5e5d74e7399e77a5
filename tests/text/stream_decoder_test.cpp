#include "text/stream_decoder.hpp"

#include <utf8proc.h>

#include <random>
#include <string>
#include <type_traits>
#include <vector>

#include "support/test.hpp"

namespace gpt2::test {
namespace {

using text::StreamDecoder;

static_assert(std::is_trivially_copyable_v<StreamDecoder>);

std::string push(StreamDecoder& decoder, std::string_view bytes) {
  std::vector<char> out(StreamDecoder::max_output(bytes.size()));
  const std::size_t size = decoder.push(bytes, out);
  REQUIRE(size <= out.size());
  return {out.data(), size};
}

std::string flush(StreamDecoder& decoder) {
  std::vector<char> out(StreamDecoder::max_output(0));
  return {out.data(), decoder.flush(out)};
}

std::string decode_whole(std::string_view bytes) {
  StreamDecoder decoder;
  const std::string text = push(decoder, bytes);
  return text + flush(decoder);
}

bool is_utf8(std::string_view text) {
  return utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                            static_cast<utf8proc_ssize_t>(text.size()), nullptr, 0, {}) >= 0;
}

TEST_CASE("half a character waits for the rest") {
  StreamDecoder decoder;
  CHECK(push(decoder, "a\xF0\x9F") == "a");
  CHECK(push(decoder, "\xA4").empty());
  CHECK(push(decoder, "\x97z") == "🤗z");
  CHECK(flush(decoder).empty());
}

TEST_CASE("flushing replaces half a character and starts afresh") {
  StreamDecoder decoder;
  CHECK(push(decoder, "\xE6\x97").empty());
  CHECK(flush(decoder) == "\uFFFD");
  CHECK(push(decoder, "\xA5") == "\uFFFD");
}

TEST_CASE("invalid bytes are replaced as Python replaces them") {
  CHECK(decode_whole("\x80\xBF\xFF") == "\uFFFD\uFFFD\uFFFD");
  CHECK(decode_whole("\xF0\x9F\xA4x") == "\uFFFDx");
  CHECK(decode_whole("\xE6\x97\xE6\x97\xA5") == "\uFFFD日");
  CHECK(decode_whole("\xC0\xAF") == "\uFFFD\uFFFD");                      // Overlong.
  CHECK(decode_whole("\xE0\x9F\xBF") == "\uFFFD\uFFFD\uFFFD");            // Overlong.
  CHECK(decode_whole("\xF0\x8F\xBF\xBF") == "\uFFFD\uFFFD\uFFFD\uFFFD");  // Overlong.
  CHECK(decode_whole("\xED\xA0\x80") == "\uFFFD\uFFFD\uFFFD");            // A surrogate.
  CHECK(decode_whole("\xF4\x90\x80\x80") == "\uFFFD\uFFFD\uFFFD\uFFFD");  // Above U+10FFFF.
}

TEST_CASE("the characters next to the invalid ranges pass unchanged") {
  const std::string text = "\x7F\u0080\u07FF\u0800\uD7FF\uE000\uFFFF\U00010000\U0010FFFF";
  CHECK(decode_whole(text) == text);
}

TEST_CASE("however bytes are split each piece is valid UTF-8 and the pieces add up to the whole") {
  constexpr std::string_view alphabet = "x\x80\x8F\x90\x9F\xA0\xBF\xC1\xC2\xE0\xE6\xED\xF0\xF4\xF5";
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    StreamDecoder decoder;
    std::string bytes;
    std::string text;
    for (int count = 0; count < 8; ++count) {
      std::string part(random() % 4, '\0');
      for (char& byte : part) byte = alphabet[random() % alphabet.size()];
      const std::string piece = push(decoder, part);
      REQUIRE(is_utf8(piece));
      bytes += part;
      text += piece;
    }
    REQUIRE(text + flush(decoder) == decode_whole(bytes));
  }
}

}  // namespace
}  // namespace gpt2::test
