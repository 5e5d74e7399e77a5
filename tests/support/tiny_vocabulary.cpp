#include "support/tiny_vocabulary.hpp"

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace gpt2::test {
namespace {

std::string utf8(int code_point) {
  if (code_point < 0x80) return {static_cast<char>(code_point)};
  return {static_cast<char>(0xC0 | code_point >> 6), static_cast<char>(0x80 | (code_point & 0x3F))};
}

/// Printable bytes stand for themselves, and the other 68 for the characters from U+0100 on.
std::vector<std::string> byte_tokens() {
  std::vector<std::string> tokens;
  for (int code_point = '!'; code_point < 0x100 + 68; ++code_point) {
    const bool unprintable = (code_point > '~' && code_point <= 0xA0) || code_point == 0xAD;
    if (!unprintable) tokens.push_back(utf8(code_point));
  }
  return tokens;
}

}  // namespace

void write_vocabulary(int size, std::ostream& vocab_json, std::ostream& merges_txt) {
  if (size < 257) throw std::invalid_argument("a vocabulary needs at least 257 tokens");

  // Each stem takes each letter in turn and gives a new stem, so that no token comes twice.
  constexpr std::string_view letters = "etaoinshrdlucmfwypvbgkjqxz";
  std::vector<std::string> stems = {utf8(0x100 + ' ')};
  for (const char letter : letters) stems.emplace_back(1, letter);

  std::vector<std::string> tokens = byte_tokens();
  merges_txt << "#version: 0.2\n";
  for (std::size_t merge = 0; std::ssize(tokens) < size - 1; ++merge) {
    const std::string stem = stems[merge / letters.size()];
    const char letter = letters[merge % letters.size()];
    merges_txt << stem << ' ' << letter << '\n';
    tokens.push_back(stem + letter);
    stems.push_back(stem + letter);
  }

  vocab_json << '{';
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    const bool escaped = tokens[id] == "\"" || tokens[id] == "\\";
    vocab_json << (escaped ? "\"\\" : "\"") << tokens[id] << "\": " << id << ", ";
  }
  vocab_json << "\"<|endoftext|>\": " << tokens.size() << "}\n";
}

}  // namespace gpt2::test
