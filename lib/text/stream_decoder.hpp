#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace gpt2::text {

/// Turns the bytes of tokens into valid UTF-8. However the bytes are split, the pieces add up to
/// what Python's `errors="replace"` makes of the whole. Trivially copyable; never allocates.
class StreamDecoder {
 public:
  /// The room that `push` needs for so many bytes. `flush` needs `max_output(0)`.
  static constexpr std::size_t max_output(std::size_t input_bytes) {
    return replacement.size() * (input_bytes + 1);
  }

  /// Writes whole characters, with U+FFFD for invalid bytes, and returns how many bytes it wrote.
  /// Half a character waits for the next call: hosts hand this text straight to a UI.
  std::size_t push(std::string_view bytes, std::span<char> out) noexcept;

  /// Ends the text: a character still unfinished becomes U+FFFD. The decoder is then as new.
  std::size_t flush(std::span<char> out) noexcept;

 private:
  static constexpr std::string_view replacement = "\xEF\xBF\xBD";

  std::array<char, 4> held_{};
  std::uint8_t held_size_ = 0;
};

}  // namespace gpt2::text
