#include "text/codec.hpp"

#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::text {
namespace {

bool ends_in_space(std::string_view text) {
  return !text.empty() && is_space(last_character(text).code);
}

}  // namespace

Spacing Codec::spacing_after(std::span<const Token> tokens, std::string_view text) const noexcept {
  Spacing spacing;
  std::string_view last;
  for (const Token token : tokens) last = next_bytes(token, spacing);
  // A last space that encoding dropped already parts the prompt from its next word.
  if (ends_in_space(text) && !ends_in_space(last)) return {};
  return spacing;
}

}  // namespace gpt2::text
