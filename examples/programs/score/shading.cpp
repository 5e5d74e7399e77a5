#include "score/shading.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "terminal/format.hpp"
#include "terminal/output.hpp"

namespace cli {
namespace {

/// White to red among xterm's 256 colours. Each is darker than the last, for eyes that see no red.
constexpr std::array<int, 6> shades = {231, 229, 222, 215, 209, 196};
constexpr int bits_per_shade = 3;

void write_shaded(std::string_view text, double bits) {
  if (std::isnan(bits)) return write_output(text);
  const double shade = std::clamp(bits / bits_per_shade, 0.0, shades.size() - 1.0);
  // Black letters, as the terminal's own may be white.
  write_coloured(text, concat("38;5;16;48;5;", shades.at(static_cast<std::size_t>(shade))));
}

bool is_inside_character(std::string_view text, std::size_t offset) {
  return offset < text.size() && (static_cast<unsigned char>(text[offset]) & 0xC0U) == 0x80;
}

}  // namespace

void show_shaded(const gpt2::Scores& scores) {
  const std::string_view text = scores.text;
  std::size_t start = 0;
  double bits = 0;
  for (std::size_t token = 0; token < scores.tokens.size(); ++token) {
    bits -= scores.logprobs[token] / std::numbers::ln2;
    const std::size_t end = scores.offsets[token + 1];
    // Tokens that share a character are shaded as one.
    if (end > start && is_inside_character(text, end)) continue;
    write_shaded(text.substr(start, end - start), bits);
    start = end;
    bits = 0;
  }

  write_output("\n\nsurprisal in bits: ");
  for (int least = 0; least < std::ssize(shades) * bits_per_shade; least += bits_per_shade) {
    write_shaded(concat(' ', least, "+ "), least);
  }
  write_output("\n\n");
}

}  // namespace cli
