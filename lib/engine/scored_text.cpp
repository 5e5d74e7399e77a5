#include "engine/scored_text.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/units.hpp"
#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::engine {
namespace {

constexpr float no_score = std::numeric_limits<float>::quiet_NaN();

/// The C library's rounds differently from one machine to the next. `power` is 0 or more.
double exponential(double power) {
  if (power > 710) return std::numeric_limits<double>::infinity();
  const int doublings = static_cast<int>(power / std::numbers::ln2);
  const double rest = power - doublings * std::numbers::ln2;
  double series = 1;
  for (int term = 18; term > 0; --term) series = 1 + series * rest / term;
  return std::ldexp(series, doublings);
}

/// The tokens before `first` and from `end` on were added to the text, and spell nothing.
void spell(Scores& scores, std::size_t first, std::size_t end, const text::Codec& codec) {
  scores.offsets.reserve(scores.tokens.size() + 1);
  scores.offsets.assign(first + 1, 0);
  text::Spacing spacing;
  for (const Token token : std::span(scores.tokens).subspan(first, end - first)) {
    scores.text += codec.next_bytes(token, spacing);
    scores.offsets.push_back(scores.text.size());
  }
  scores.offsets.resize(scores.tokens.size() + 1, scores.text.size());
}

std::size_t skip(std::string_view text, std::size_t at, bool spaces) {
  while (at < text.size()) {
    const text::Character next = text::first_character(text.substr(at));
    if (text::is_space(next.code) != spaces) break;
    at += next.size;
  }
  return at;
}

/// A token belongs to the first word that ends after it starts.
void find_words(Scores& scores, std::size_t token) {
  const std::string_view text = scores.text;
  for (std::size_t start = skip(text, 0, true); start < text.size();) {
    const std::size_t end = skip(text, start, false);
    const std::size_t first = token;
    while (token < scores.tokens.size() && scores.offsets[token] < end) ++token;
    scores.words.push_back({start, end - start, first, token - first});
    start = skip(text, end, true);
  }
}

}  // namespace

ScoredText::ScoredText(ScoreRequest request, const sampling::Encoder& encoder, int context)
    : on_logits(std::move(request.on_logits)),
      context_(context),
      stride_(request.stride > 0 ? request.stride : divide_up(context, 2)) {
  sampling::require(request.stride >= 0 && request.stride <= context, "stride", request.stride,
                    fmt::format("from 0 (half a context) to the context, {}", context));

  std::vector<Token>& tokens = scores.tokens;
  const text::Language& language = encoder.language;
  const bool from_text = request.tokens.empty();
  if (from_text || !request.context.empty()) tokens = language.prefix;
  if (request.bos && tokens.empty()) tokens.push_back(encoder.start_token());
  const std::size_t first_spelled = tokens.size();
  const auto add = [&](const std::vector<Token>& more) {
    tokens.insert(tokens.end(), more.begin(), more.end());
  };
  add(encoder.encode(request.context, request.special_tokens));
  first_scored_ = std::max<std::size_t>(tokens.size(), 1);
  add(from_text && tokens.size() > first_spelled
          ? encoder.encode_after(request.context, request.text, request.special_tokens)
          : encoder.tokens_of(request.text, std::move(request.tokens), request.special_tokens));
  const std::size_t end_spelled = tokens.size();
  if (from_text && request.context.empty()) add(language.suffix);
  for (const Token token : tokens) encoder.check(token);
  if (on_logits && tokens.size() > context_) {
    fail(ErrorCode::invalid_input,
         "logits are given for a text within one context, {} tokens, and this has {}; split it",
         context_, tokens.size());
  }
  if (wants(first_scored_) && !on_logits) {
    first_window_ = window_of(first_scored_);
    last_window_ = window_of(tokens.size() - (request.word_boundary_correction ? 0 : 1));
  }

  scores.logprobs.assign(tokens.size(), no_score);
  scores.ranks.assign(tokens.size(), 0);
  spell(scores, first_spelled, end_spelled, encoder.codec);
  if (request.words || request.word_boundary_correction) find_words(scores, first_spelled);
  if (request.word_boundary_correction) {
    boundaries.resize(tokens.size());
    for (const Token token : tokens) {
      starts_word_.push_back(encoder.codec.bytes(token).starts_with(' '));
    }
  }
  catch_up();  // With the words of the context.
}

std::uint64_t ScoredText::memory_bytes() const {
  const auto bytes_of = [](const auto& items) { return items.capacity() * sizeof(items[0]); };
  return bytes_of(scores.tokens) + bytes_of(scores.logprobs) + bytes_of(scores.ranks) +
         bytes_of(scores.text) + bytes_of(scores.offsets) + bytes_of(scores.words) +
         bytes_of(boundaries) + starts_word_.capacity() / 8;
}

/// A window cannot score its own first token. Where windows do not overlap, the one before does.
std::size_t ScoredText::first_target(std::size_t window) const {
  return window == 0 ? 1 : std::max(window * stride_ + 1, (window - 1) * stride_ + context_);
}

int ScoredText::window_of(std::size_t target) const {
  return target < first_target(1) ? 0 : static_cast<int>((target - first_target(1)) / stride_) + 1;
}

Prompt ScoredText::window_prompt(int window) const {
  const std::span<const Token> tokens = scores.tokens;
  const std::size_t number = first_window_ + window;
  // What follows the last token is no target, but the callback and the correction need it.
  const bool wants_logits = on_logits || !boundaries.empty();
  const std::size_t first = std::max(first_target(number), on_logits ? 1 : first_scored_);
  const std::size_t end =
      on_logits ? tokens.size() + 1
                : std::min(first_target(number + 1), tokens.size() + (wants_logits ? 1 : 0));
  if (first >= end || (!on_logits && !wants(first_scored_))) return {};

  const std::size_t start = window_start(window);
  return {.tokens = tokens.subspan(start, end - 1 - start),
          .wanted_rows = static_cast<int>(end - first),
          .targets = wants_logits ? tokens.first(0) : tokens.subspan(first, end - first)};
}

void ScoredText::catch_up() {
  std::size_t next = first_scored_ + scores.scored;
  for (; wants(next) && scores.ranks[next] > 0; ++next) {
    scores.greedy = scores.ranks[next] == 1 && (scores.greedy || scores.scored == 0);
    scores.logprob += scores.logprobs[next];
    ++scores.scored;
  }
  for (Word& word : std::span(scores.words).subspan(words_done_)) {
    // The chance of a word's end comes with the score of the token after it.
    if (word.first_token + word.tokens >= next) break;
    word.surprisal_bits = surprisal_bits(word);
    ++words_done_;
  }
}

void ScoredText::add_up() {
  for (Word& word : std::span(scores.words).subspan(words_done_)) {
    word.surprisal_bits = surprisal_bits(word);
  }
  scores.perplexity =
      scores.scored > 0 ? exponential(-scores.logprob / double(scores.scored)) : no_score;
}

double ScoredText::surprisal_bits(const Word& word) const {
  if (word.tokens == 0 || !wants(word.first_token)) return no_score;
  const std::size_t end = word.first_token + word.tokens;
  double logprob = 0;
  for (std::size_t i = word.first_token; i < end; ++i) logprob += scores.logprobs[i];
  if (!boundaries.empty()) {
    // A word's tokens pay for the news that the word before has ended, and not for their own end.
    const Boundary& before = boundaries[word.first_token - 1];
    logprob += boundaries[end - 1].word_ends;
    logprob -= starts_word_[word.first_token] ? before.word_ends : before.word_goes_on;
  }
  return -logprob / std::numbers::ln2;
}

std::string_view fault_at_joint(std::string_view context, std::string_view continuation) {
  if (context.empty() || continuation.empty()) return {};
  if (context.ends_with(' ')) {
    return "a context ends in a space. GPT-2's words begin with theirs, so move it to the start of "
           "the continuation";
  }
  const char32_t first = text::first_character(continuation).code;
  if (!text::is_space(text::last_character(context).code) && first < 0x3000 &&
      text::is_word_character(first)) {
    return "a continuation does not start with a space, so it is scored as the rest of the "
           "context's last word";
  }
  return {};
}

}  // namespace gpt2::engine
