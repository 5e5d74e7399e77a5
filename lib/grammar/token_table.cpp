#include "grammar/token_table.hpp"

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>

namespace gpt2::grammar {
namespace {

using namespace std::string_view_literals;

constexpr EncodeOptions as_plain_text = {.special_tokens = false, .whole_text = false};

/// Whether its spelling gives this token only when special tokens are read as such.
bool is_special(const Tokenizer& tokenizer, Token token) {
  const std::string_view bytes = tokenizer.bytes(token);
  const std::vector<Token> plain = value_of(tokenizer.encode(bytes, as_plain_text));
  if (plain.size() == 1 && plain[0] == token) return false;
  const std::vector<Token> marked = value_of(tokenizer.encode(bytes, {.whole_text = false}));
  return marked != plain && std::find(marked.begin(), marked.end(), token) != marked.end();
}

xgrammar::TokenizerInfo sorted_tokens(const Tokenizer& tokenizer) {
  // XGrammar never allows a token whose spelling is empty.
  std::vector<std::string> spellings(tokenizer.size());
  const auto ends = tokenizer.end_tokens();
  for (Token token = 0; token < tokenizer.size(); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (bytes.find('\0') != std::string_view::npos) continue;
    if (std::find(ends.begin(), ends.end(), token) != ends.end()) continue;
    if (!is_special(tokenizer, token)) spellings[token] = bytes;
  }
  return {spellings, xgrammar::VocabType::RAW, tokenizer.size(), std::vector<std::int32_t>()};
}

Characters alphabet_of(const std::vector<std::string>& spellings) {
  std::vector<Characters::Range> found;
  for (std::string_view rest : spellings) {
    while (const auto code = take_character(rest)) found.emplace_back(*code, *code);
    // A vocabulary with pieces of characters can put any together.
    if (!rest.empty()) found.emplace_back(0x80, 0x10FFFF);
  }
  return Characters(std::move(found));
}

/// The last tokens of `before + text`, if they spell exactly `text`. A tokenizer may change a text,
/// or join its start to what comes before.
std::vector<Token> encode_after(const TokenTable& table, std::string_view before,
                                std::string_view text) {
  const std::vector<Token> tokens =
      value_of(table.tokenizer.encode(std::string(before).append(text), as_plain_text));
  auto first = tokens.end();
  while (!text.empty()) {
    const std::string_view last = first == tokens.begin() ? "" : table.spelling(*--first);
    if (last.empty() || !text.ends_with(last)) return {};
    text.remove_suffix(last.size());
  }
  return {first, tokens.end()};
}

bool begins_longer_token(const TokenTable& table, std::string_view text) {
  const auto& sorted = table.info.GetSortedDecodedVocab();
  const auto next = std::partition_point(sorted.begin(), sorted.end(),
                                         [&](const auto& token) { return token.second <= text; });
  return next != sorted.end() && next->second.starts_with(text);
}

}  // namespace

TokenTable::TokenTable(const Tokenizer& source)
    : tokenizer(source),
      info(sorted_tokens(source)),
      alphabet(alphabet_of(info.GetDecodedVocab())) {}

std::string_view TokenTable::spelling(Token token) const {
  if (token < 0 || token >= tokenizer.size()) return {};
  return info.GetDecodedVocab()[token];
}

std::vector<Token> TokenTable::split(std::string_view text, Token before,
                                     bool more_may_follow) const {
  // The other two serve a tokenizer that joins our text to `before`, or puts a space before a text.
  std::vector<Token> tokens;
  for (const std::string_view context : {spelling(before), "\n"sv, "."sv}) {
    if (tokens.empty()) tokens = encode_after(*this, context, text);
  }
  std::size_t kept = 0;
  for (; kept < tokens.size() && !(more_may_follow && begins_longer_token(*this, text)); ++kept)
    text.remove_prefix(spelling(tokens[kept]).size());
  tokens.resize(kept);
  return tokens;
}

std::size_t TokenTable::memory_bytes() const {
  // XGrammar keeps each spelling twice, and a few numbers for it. A short string needs no heap.
  std::size_t bytes = 0;
  for (const std::string& text : info.GetDecodedVocab()) {
    const std::size_t heap = text.size() > std::string().capacity() ? text.size() + 1 : 0;
    bytes += 2 * (sizeof(std::string) + heap) + 5 * sizeof(std::int32_t);
  }
  return bytes;
}

}  // namespace gpt2::grammar
