#include "grammar/walk.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <random>
#include <stdexcept>

namespace gpt2::test {
namespace {

/// Favours single bytes, and among them punctuation, so that strings and lists come to an end.
Token draw_token(const std::vector<Token>& allowed, const Tokenizer& tokenizer,
                 std::mt19937& random) {
  if (random() % 3 == 0) return allowed[random() % allowed.size()];
  // A byte-level vocabulary has its single bytes first, and other kinds have few tokens.
  const auto bytes = std::lower_bound(allowed.begin(), allowed.end(), 256) - allowed.begin();
  const std::size_t range = bytes > 0 ? bytes : allowed.size();
  Token token = allowed[random() % range];
  for (int tries = random() % 2 == 0 ? 0 : 64; tries > 0; --tries) {
    if (tokenizer.bytes(token).find_first_of("\"]},") != std::string_view::npos) break;
    token = allowed[random() % range];
  }
  return token;
}

}  // namespace

std::vector<Token> allowed_tokens(Constraint::Matcher& matcher, const Tokenizer& tokenizer) {
  std::vector<std::uint32_t> mask((tokenizer.size() + 31) / 32);
  matcher.allow(mask);
  std::vector<Token> allowed;
  Token first = 0;
  for (std::uint32_t word : mask) {
    for (; word != 0; word &= word - 1) allowed.push_back(first + std::countr_zero(word));
    first += 32;
  }
  return allowed;
}

std::optional<std::string> random_text(const Constraint& constraint, const Tokenizer& tokenizer,
                                       unsigned seed, int max_tokens) {
  std::mt19937 random(seed);
  const auto matcher = constraint.start();
  std::string text;
  const auto expect = [&](bool holds, const char* problem) {
    if (!holds) throw std::runtime_error(problem + (" after: " + text));
  };
  for (int count = 0; count < max_tokens; ++count) {
    const std::vector<Token> allowed = allowed_tokens(*matcher, tokenizer);
    if (matcher->is_complete() && (allowed.empty() || random() % 6 == 0)) return text;
    expect(!allowed.empty(), "a dead end");
    const auto is_allowed = [&](Token token) {
      return std::binary_search(allowed.begin(), allowed.end(), token);
    };
    for (int i = 0; i < 32; ++i) {
      const auto other = static_cast<Token>(random() % (i % 2 == 0 ? tokenizer.size() : 256));
      expect(is_allowed(other) || !matcher->accept(other), "a token outside the mask is accepted");
    }
    const std::optional<Token> forced = matcher->forced();
    expect(!forced || is_allowed(*forced), "a forced token is outside the mask");
    expect(!forced || !matcher->is_complete(), "a token is forced on a complete text");
    const Token token = forced ? *forced : draw_token(allowed, tokenizer, random);
    text += tokenizer.bytes(token);
    expect(matcher->accept(token), "a token in the mask is not accepted");
  }
  return {};
}

bool accepts(const Constraint& constraint, const Tokenizer& tokenizer, std::string_view text) {
  const auto tokens = tokenizer.encode(text, {.special_tokens = false, .whole_text = false});
  if (!tokens) throw std::runtime_error(tokens.error().message);
  const auto matcher = constraint.start();
  const auto is_accepted = [&](Token token) { return matcher->accept(token); };
  return std::all_of(tokens->begin(), tokens->end(), is_accepted) && matcher->is_complete();
}

}  // namespace gpt2::test
