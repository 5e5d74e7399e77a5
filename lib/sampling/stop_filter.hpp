// Lets through the text that can no longer become part of a stop string.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "text/stream_decoder.hpp"

namespace gpt2::sampling {

class StopFilter {
 public:
  static constexpr std::size_t max_stop_bytes = 256;

  /// The room that `push` needs for a token of so many bytes.
  static constexpr std::size_t max_output(std::size_t bytes) {
    return max_stop_bytes + text::StreamDecoder::max_output(bytes + 1);
  }

  struct Output {
    std::string_view text;  ///< Whole characters, at the start of the buffer.
    bool stopped = false;
  };

  /// Takes a token's bytes. With `last`, holds nothing back.
  Output push(std::string_view bytes, std::span<const std::string> stops, bool last,
              std::span<char> buffer) noexcept;
  /// Forgets the start of a character that will not be finished.
  void drop_half_character() { decoder_ = {}; }
  bool holds_text() const { return held_size_ > 0; }

 private:
  text::StreamDecoder decoder_;
  std::array<char, max_stop_bytes> held_ = {};
  std::size_t held_size_ = 0;
};

}  // namespace gpt2::sampling
