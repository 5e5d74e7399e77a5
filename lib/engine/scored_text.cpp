#include "engine/scored_text.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/machine.hpp"
#include "base/units.hpp"
#include "engine/scored_words.hpp"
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

}  // namespace

ScoredText::ScoredText(ScoreRequest request, const sampling::Encoder& encoder, const Plan& plan)
    : on_logits(std::move(request.on_logits)),
      context_(plan.context),
      stride_(request.stride > 0 ? request.stride : divide_up(plan.context, 2)) {
  sampling::require(request.stride >= 0 && request.stride <= plan.context, "stride", request.stride,
                    fmt::format("from 0 (half a context) to the context, {}", plan.context));
  if (!request.word_list.empty()) request.text = join_word_list(request);
  const auto [context_start, text_start] = read_tokens(request, encoder);
  const std::size_t size = scores.tokens.size();
  if (on_logits && size > context_) {
    fail(ErrorCode::invalid_input,
         "logits are given for a text within one context, {} tokens, and this has {}; split it",
         context_, size);
  }

  const bool corrects = request.word_boundary_correction;
  const bool needs_head = request.logprobs || request.entropy || on_logits || corrects;
  first_scored_ = std::max<std::size_t>(needs_head ? text_start : size, 1);
  if (wants(first_scored_) && !on_logits) {
    first_window_ = window_of(first_scored_);
    last_window_ = window_of(size - (corrects ? 0 : 1));
  }
  if (!request.hidden_layers.empty()) {
    make_room_for_states(request.hidden_layers, plan.model);
    first_window_ = 0;
    const std::size_t beyond_first = size - std::min(size, context_);
    last_window_ = std::max(last_window_, static_cast<int>(divide_up(beyond_first, stride_)));
    const int deepest = std::ranges::max(hidden_.layers);
    if (!needs_head && deepest < plan.model.layers) layers_ = deepest;
  }

  scores.logprobs.assign(size, no_score);
  scores.ranks.assign(size, 0);
  if (request.entropy) scores.entropies.assign(size, no_score);
  if (!request.word_list.empty()) {
    find_listed_words(scores, text_start, request, encoder);
  } else if (request.words || corrects || request.split_punctuation) {
    find_words(scores, context_start, request.split_punctuation);
  }
  if (corrects) {
    boundaries.resize(size);
    for (const Token token : scores.tokens) {
      starts_word_.push_back(encoder.codec.bytes(token).starts_with(' '));
    }
  }
  catch_up();  // With the words of the context.
}

std::pair<std::size_t, std::size_t> ScoredText::read_tokens(ScoreRequest& request,
                                                            const sampling::Encoder& encoder) {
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
  const std::size_t text_start = tokens.size();
  add(from_text && tokens.size() > first_spelled
          ? encoder.encode_after(request.context, request.text, request.special_tokens)
          : encoder.tokens_of(request.text, std::move(request.tokens), request.special_tokens));
  const std::size_t end_spelled = tokens.size();
  if (from_text && request.context.empty()) add(language.suffix);
  for (const Token token : tokens) encoder.check(token);
  // A book's text is not held twice.
  std::string().swap(request.text);
  spell(scores, first_spelled, end_spelled, encoder.codec);
  return {first_spelled, text_start};
}

void ScoredText::make_room_for_states(const std::vector<int>& layers, const ModelShape& shape) {
  const std::string range = fmt::format("from {} to {}", -shape.layers - 1, shape.layers);
  for (const int layer : layers) {
    sampling::require(layer >= -shape.layers - 1 && layer <= shape.layers,
                      "a layer in `hidden_layers`", layer, range);
    hidden_.layers.push_back(layer < 0 ? layer + shape.layers + 1 : layer);
  }
  const std::uint64_t values = std::uint64_t{scores.tokens.size()} * shape.width;
  const std::uint64_t bytes = values * layers.size() * sizeof(float);
  // A system may grant more memory than it has, and end the process once that is used. Asking how
  // much is free takes too long to do it for each sentence.
  if (bytes > MiB(16) && bytes > free_memory()) {
    fail(ErrorCode::out_of_memory,
         "the hidden states would take {}, and {} is free; split the text, or ask for fewer "
         "`hidden_layers`",
         format_bytes(bytes), format_bytes(free_memory()));
  }
  scores.hidden.resize(layers.size());
  for (std::vector<float>& states : scores.hidden) states.resize(values);
  hidden_.values = scores.hidden;
}

std::uint64_t ScoredText::memory_bytes() const {
  const auto bytes_of = [](const auto& items) { return items.capacity() * sizeof(items[0]); };
  std::uint64_t states = bytes_of(scores.hidden) + bytes_of(hidden_.layers);
  for (const std::vector<float>& layer : scores.hidden) states += bytes_of(layer);
  return states + bytes_of(scores.list_indices) + bytes_of(scores.entropies) +
         bytes_of(scores.tokens) + bytes_of(scores.logprobs) + bytes_of(scores.ranks) +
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

ScoredText::Range ScoredText::rows_for_head(int window) const {
  const std::size_t size = scores.tokens.size();
  if (on_logits) return {0, size};
  if (!wants(first_scored_)) return {};
  // What follows the last token is no target, but the correction needs it.
  const std::size_t number = first_window_ + window;
  return {std::max(first_target(number), first_scored_) - 1,
          std::min(first_target(number + 1) - 1, wants_logits() ? size : size - 1)};
}

ScoredText::Range ScoredText::rows_for_states(int window) const {
  if (hidden_.layers.empty()) return {};
  const std::size_t end = window_start(window) + context_;
  return {window == 0 ? 0 : end - stride_, std::min(end, scores.tokens.size())};
}

Prompt ScoredText::window_prompt(int window) const {
  Range rows = rows_for_head(window);
  if (const Range states = rows_for_states(window); !states.empty()) {
    rows = {rows.empty() ? states.first : std::min(rows.first, states.first), states.end};
  }
  if (rows.empty()) return {};

  // A wanted row is never taken from the prefix cache, so no token lacks its hidden states.
  const std::span<const Token> tokens = scores.tokens;
  const std::size_t start = window_start(window);
  Prompt prompt{.tokens = tokens.subspan(start, rows.end - start),
                .wanted_rows = static_cast<int>(rows.end - rows.first),
                .is_cacheable = layers_ == model::all_layers};
  if (wants_logits()) return prompt;
  if (hidden_.layers.empty()) prompt.targets = tokens.subspan(rows.first + 1, prompt.wanted_rows);
  prompt.want = model::Want::hidden;  // `describe` gives a target to the rows that have one.
  return prompt;
}

void ScoredText::describe(int window, model::Row& row) const {
  row.layers = layers_;
  row.wants_entropy = !scores.entropies.empty();
  if (hidden_.layers.empty() || row.want == model::Want::nothing) return;
  const std::size_t position = window_start(window) + row.position;
  if (rows_for_states(window).holds(position)) {
    row.hidden = &hidden_;
    row.hidden_index = position;
  }
  if (!rows_for_head(window).holds(position)) {
    row.want = model::Want::hidden;
  } else if (!wants_logits()) {
    row.want = model::Want::score;
    row.target = scores.tokens[position + 1];
  }
}

bool ScoredText::has_finite_states(std::size_t index) const {
  // Each layer adds to the state before it, so the deepest shows a fault of any other.
  const auto deepest = std::ranges::max_element(hidden_.layers) - hidden_.layers.begin();
  const std::span<const float> states = scores.hidden[deepest];
  const std::size_t width = states.size() / scores.tokens.size();
  return std::ranges::all_of(states.subspan(index * width, width),
                             [](float value) { return std::isfinite(value); });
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
    word.surprisal_bits = surprisal_bits(words_done_++);
  }
}

void ScoredText::add_up() {
  for (Word& word : std::span(scores.words).subspan(words_done_)) {
    word.surprisal_bits = surprisal_bits(words_done_++);
  }
  scores.perplexity =
      scores.scored > 0 ? exponential(-scores.logprob / double(scores.scored)) : no_score;
}

double ScoredText::surprisal_bits(std::size_t number) const {
  const Word& word = scores.words[number];
  if (word.tokens == 0 || !wants(word.first_token)) return no_score;
  const std::size_t end = word.first_token + word.tokens;
  double logprob = 0;
  for (std::size_t i = word.first_token; i < end; ++i) logprob += scores.logprobs[i];
  if (!boundaries.empty()) {
    // A word's tokens pay for the news that the word before has ended, and not for their own end.
    // Where punctuation was split off, no word has ended.
    const auto is_split_before = [&](std::size_t second) {
      if (second == 0 || second == scores.words.size()) return false;
      const Word& first = scores.words[second - 1];
      return scores.words[second].size > 0 && first.size > 0 &&
             first.offset + first.size == scores.words[second].offset;
    };
    const Boundary& before = boundaries[word.first_token - 1];
    if (!is_split_before(number + 1)) logprob += boundaries[end - 1].word_ends;
    if (!is_split_before(number)) {
      logprob -= starts_word_[word.first_token] ? before.word_ends : before.word_goes_on;
    }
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
