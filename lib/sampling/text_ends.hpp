// Where a text's first sentence and first word end.
#pragma once

#include <cstdint>
#include <string_view>

#include "text/stream_decoder.hpp"

namespace gpt2::sampling {

/// Whether a sentence ends between `before` and `next`. Only what follows can tell: the stop in
/// "3.5" ends nothing, and nor does the one in `"Halt!" he said`.
bool sentence_ends(std::string_view before, std::string_view next) noexcept;

/// Follows a text to the end of its first word: a run of letters and digits, with any apostrophes
/// inside it. In scripts without spaces, each character is a word.
class FirstWord {
 public:
  /// Takes one token's bytes.
  void push(std::string_view bytes) noexcept;
  /// Whether the word is whole already, given that these bytes come next.
  bool ends_before(std::string_view bytes) const noexcept;

  bool started() const { return hash_ != 0; }
  bool ended() const { return ended_; }
  /// 0 while there is no word.
  std::uint64_t hash() const { return hash_; }

 private:
  void push(char32_t code) noexcept;

  text::StreamDecoder decoder_;
  std::uint64_t hash_ = 0;
  bool after_apostrophe_ = false;
  bool ended_ = false;
};

}  // namespace gpt2::sampling
