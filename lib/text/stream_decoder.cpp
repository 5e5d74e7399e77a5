#include "text/stream_decoder.hpp"

#include "text/utf8.hpp"

namespace gpt2::text {

std::size_t StreamDecoder::push(std::string_view bytes, std::span<char> out) noexcept {
  std::size_t written = 0;
  while (!bytes.empty()) {
    held_[held_size_++] = bytes.front();
    const std::string_view held(held_.data(), held_size_);
    const Character character = first_character(held);
    // A byte that breaks off a character may begin the next, so it is read again.
    if (character.size == held.size()) bytes.remove_prefix(1);
    if (character.state == Character::State::unfinished) continue;

    const std::string_view text = character.state == Character::State::whole ? held : replacement;
    written += text.copy(out.data() + written, text.size());
    held_size_ = 0;
  }
  return written;
}

std::size_t StreamDecoder::flush(std::span<char> out) noexcept {
  if (held_size_ == 0) return 0;
  held_size_ = 0;
  return replacement.copy(out.data(), replacement.size());
}

}  // namespace gpt2::text
