#include "sampling/sample.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "text/utf8.hpp"

namespace gpt2::sampling {

Sample::Sample(const Generation& generation, int number)
    : generation_(&generation),
      number_(number),
      spacing_(generation.spacing),
      tail_(generation.tail),
      emitted_(generation.tail) {
  emitted_.append(generation.healing.bytes);
  if (generation.request.max_tokens == 0) finish_ = Finish::length;
}

void Sample::look_ahead(std::span<std::uint32_t> mask) {
  const Request& request = generation_->request;
  if (!request.constraint) return;
  if (!matcher_) matcher_ = request.constraint->start();
  if (!matcher_) fail(ErrorCode::internal, "the request's constraint gave no matcher");
  is_complete_ = matcher_->is_complete();
  forced_ = matcher_->forced();
  if (forced_) return;

  const Encoder& encoder = generation_->encoder;
  mask = mask.first(mask_words(encoder.codec.size()));
  std::ranges::fill(mask, 0U);
  matcher_->allow(mask);
  for (const Token end : encoder.language.end_tokens) mask[end / 32] &= ~(1U << end % 32);
  if (!is_complete_) return;
  if (std::ranges::all_of(mask, [](std::uint32_t word) { return word == 0; }))
    finish_ = Finish::stop;
  if (request.ignore_eos) return;
  for (const Token end : encoder.end_tokens) mask[end / 32] |= 1U << end % 32;
}

std::optional<Token> Sample::forced() const {
  return choice_ ? generation_->choices[*choice_][generated_] : forced_;
}

bool Sample::is_end(Token token) const {
  return generation_->encoder.language.is_end(token) && !generation_->request.ignore_eos &&
         !choice_;
}

Sample::Addition Sample::addition_of(Token token) const {
  Addition addition{.spelled = {}, .fresh = {}, .spacing = spacing_};
  if (is_end(token)) return addition;
  const text::Codec& codec = generation_->encoder.codec;
  if (choice_) {
    // The text is the choice as it was written, even where the tokenizer would change its case.
    const auto rest = std::string_view(generation_->request.choices[*choice_]).substr(text_bytes_);
    const bool is_last = generated_ + 1 == std::ssize(generation_->choices[*choice_]);
    addition.spelled = is_last ? rest : rest.substr(0, codec.bytes(token).size());
  } else {
    // A constraint has checked the token's usual spelling, so that is the one to give.
    addition.spelled = matcher_ ? codec.bytes(token) : codec.next_bytes(token, addition.spacing);
  }
  addition.fresh = is_healing() ? codec.bytes(token).substr(generation_->healing.bytes.size())
                                : addition.spelled;
  return addition;
}

bool Sample::allows(Token token) const {
  if (choice_) return true;
  if (token >= generation_->encoder.drawable || generation_->encoder.codec.bytes(token).empty())
    return false;
  if (is_healing() &&
      !generation_->encoder.codec.bytes(token).starts_with(generation_->healing.bytes))
    return false;
  const Addition addition = addition_of(token);
  Tail before = tail_;
  if (is_healing()) before.append(generation_->healing.bytes);
  return !generation_->ban.completes(before.view(), addition.fresh) &&
         allows_any_cut(addition.fresh);
}

/// A stop string must not cut the text down to a banned word, or to less than the constraint needs.
bool Sample::allows_any_cut(std::string_view fresh) const {
  const std::vector<std::string>& stops = generation_->request.stop;
  if (stops.empty() || (generation_->ban.empty() && !matcher_)) return true;
  std::array<char, max_text_bytes> buffer;
  const auto [text, stopped] = StopFilter(filter_).push(fresh, stops, false, buffer);
  if (!stopped) return true;
  if (matcher_) return is_complete_ && text.empty() && !filter_.holds_text();
  if (text.empty() && !has_emitted_) return true;

  Tail cut = emitted_;
  cut.append(text);
  const std::size_t last = cut.view().size() - text::last_character(cut.view()).size;
  return !generation_->ban.completes(cut.view().substr(0, last), cut.view().substr(last));
}

bool Sample::ends_before(std::string_view next) const {
  const Request& request = generation_->request;
  if (text_bytes_ == 0 || generated_ < request.min_tokens || (matcher_ && !is_complete_))
    return false;
  return (request.end_at_sentence && sentence_ends(tail_.view(), next)) ||
         (request.end_at_word && first_word_.ends_before(next));
}

void Sample::append(const Addition& addition) {
  const Request& request = generation_->request;
  spacing_ = addition.spacing;
  tail_.append(addition.spelled);
  text_bytes_ += addition.fresh.size();
  if (request.distinct || request.end_at_word) first_word_.push(addition.fresh);
  if (++generated_ == request.max_tokens) finish_ = Finish::length;
  if (choice_ && generated_ == std::ssize(generation_->choices[*choice_])) finish_ = Finish::stop;
}

bool Sample::take(std::optional<Token> token, Event& event, std::span<char> buffer,
                  std::span<std::uint32_t> mask) {
  Addition addition = token ? addition_of(*token) : Addition{};
  if (event.error != nullptr) {
    finish_ = Finish::error;
  } else if (token && is_end(*token)) {
    finish_ = Finish::eos;
  } else if (!token || ends_before(addition.fresh)) {
    finish_ = Finish::stop;
    addition = {};
    // Only its last byte shows that a character, such as a curly quote, is no part of the word.
    if (token && generation_->request.end_at_word) filter_.drop_half_character();
  } else {
    if (matcher_ && !matcher_->accept(*token)) return false;
    append(addition);
    look_ahead(mask);
    event.token = token;
  }

  const auto [text, stopped] =
      filter_.push(addition.fresh, generation_->request.stop, finish_.has_value(), buffer);
  if (stopped && event.error == nullptr) finish_ = Finish::stop;
  emitted_.append(text);
  has_emitted_ = has_emitted_ || !text.empty();
  event.text = text;
  event.finish = finish_;
  return true;
}

void Sample::replay(std::span<const Token> tokens) {
  std::vector<std::uint32_t> mask(mask_words(generation_->encoder.codec.size()));
  std::vector<char> buffer(max_text_bytes);
  look_ahead(mask);
  for (std::size_t index = 0; index < tokens.size(); ++index) {
    const Token token = tokens[index];
    generation_->encoder.check(token);
    Event event;
    if (!finish_ && allows(token) && take(token, event, buffer, mask) && event.token) continue;
    fail(ErrorCode::invalid_input,
         "this request cannot have given token {} of `resume`; submit the request unchanged, with "
         "the tokens of its events",
         index);
  }
}

}  // namespace gpt2::sampling
