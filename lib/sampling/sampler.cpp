#include "sampling/sampler.hpp"

#include <algorithm>

#include "base/units.hpp"

namespace gpt2::sampling {
namespace {

using model::never;

/// Candidates beyond the top-k, to move up when the rules on text refuse one that is drawn.
constexpr int spare_candidates = 8;

/// 0 if the row needs all logits.
int candidates_needed(const Sample& sample, const model::Controls& controls) {
  const Generation& generation = sample.generation();
  const Request& request = generation.request;
  const int top_k = top_k_of(request);
  const int logprobs = request.logprobs.value_or(0);
  if (top_k == 0 || std::max(top_k, logprobs) > model::max_top || request.on_logits ||
      sample.is_healing())
    return 0;
  if (request.logprobs && (controls.any() || sample.forced() || request.distinct)) return 0;

  const bool may_refuse = !generation.ban.empty() || generation.encoder.has_textless_tokens ||
                          (request.constraint && !request.stop.empty());
  const bool has_rivals = request.distinct && !sample.first_word().started();
  const int spare =
      (may_refuse ? spare_candidates : 0) + (has_rivals ? sample.number() + spare_candidates : 0);
  return std::min({std::max(top_k + spare, logprobs), model::max_top, generation.encoder.drawable});
}

}  // namespace

void describe_row(const Sample& sample, int drafts, std::span<const Token> seen,
                  std::span<const std::uint32_t> mask, model::Row& row) {
  const Generation& generation = sample.generation();
  const Request& request = generation.request;
  row.controls = {.bias = request.logit_bias,
                  .seen = seen,
                  .repetition_penalty = request.repetition_penalty,
                  .no_repeat_ngram = request.no_repeat_ngram};
  if (sample.generated() + drafts < request.min_tokens)
    row.controls.excluded = generation.encoder.end_tokens;
  if (request.constraint) row.controls.mask = mask;
  row.top = candidates_needed(sample, row.controls);
  row.tokens = generation.encoder.drawable;
  row.wants_log_sum_exp = request.logprobs.has_value();
  // The likeliest tokens that a request reports may include the padding, which it cannot draw.
  const bool reports_padding =
      request.logprobs.value_or(0) > 0 && row.tokens < generation.encoder.vocabulary;
  row.want = row.top > 0 && !reports_padding ? model::Want::candidates : model::Want::logits;

  if (row.want != model::Want::candidates || request.constraint || request.distinct ||
      sample.forced())
    return;
  const double fraction = generation.random_number(sample.number(), sample.generated() + drafts);
  row.draw = {request.temperature, top_k_of(request), request.top_p, request.min_p,
              float(fraction)};
}

Sampler::Sampler(const kernels::Kernels& kernels, int vocabulary, int context, Arena& arena)
    : kernels_(kernels),
      distribution_(kernels, std::max(vocabulary, max_choices), arena),
      list_room_(arena.make<model::Candidate>(Distribution::max_listed, Use::scratch)),
      logits_room_(arena.make<float>(round_up(std::max(vocabulary, max_choices), kernels::lanes),
                                     Use::scratch)),
      scratch_(arena.make<float>(context, Use::scratch)) {}

void Sampler::start(const Sample& sample, const Rivals& rivals) {
  sample_ = &sample;
  rivals_ = rivals;
  twin_ = attempt_ = 0;
  own_logits_ = logits_ = {};
}

void Sampler::begin(const Sample& sample, const Rivals& rivals, const model::Row& row,
                    const model::Candidates& candidates) {
  start(sample, rivals);
  own_candidates_ = candidates;
  list_ = list_room_.first(candidates.best.size());
  std::ranges::copy(candidates.best, list_.begin());
  list_is_cut_ = std::ssize(list_) == row.top && row.top < row.tokens;
}

void Sampler::begin(const Sample& sample, const Rivals& rivals, const model::Row& row,
                    std::span<float> logits, StandardFloats* mode) {
  start(sample, rivals);
  const Generation& generation = sample.generation();
  const Request& request = generation.request;
  own_logits_ = logits;
  if (mode == nullptr) return;
  if (request.logprobs) {
    logits = logits_room_.first(logits.size());
    std::ranges::copy(own_logits_, logits.begin());
  }
  logits_ = logits.first(generation.encoder.drawable);

  // The prompt's own end is no repetition, and may be all that healing has to choose from.
  const std::optional<Token> exempt =
      sample.is_healing() ? generation.healing.unchanged : std::nullopt;
  const float exempt_logit = logits[exempt.value_or(0)];
  apply_controls(row.controls, logits, scratch_);
  if (exempt) logits[*exempt] = exempt_logit;

  if (request.on_logits) {
    mode->as_host([&] { request.on_logits(row.controls.seen, logits); });
    // Infinity forces a token, and NaN rules one out. Nothing gets past the constraint.
    for (float& logit : logits) logit = logit > never ? std::min(logit, 1e30F) : never;
    model::apply_controls({.mask = row.controls.mask}, logits, scratch_);
  }
  if (!sample.is_healing()) return;
  for (Token token = 0; token < generation.encoder.drawable; ++token) {
    if (!generation.encoder.codec.bytes(token).starts_with(generation.healing.bytes))
      logits[token] = never;
  }
  for (const Token end : generation.encoder.end_tokens) logits[end] = never;
}

Sampler::Outcome Sampler::draw() {
  const Generation& generation = sample_->generation();
  if (!logits_.empty()) {
    distribution_.assign(logits_, generation.request);
  } else if (list_is_cut_ && std::ssize(list_) < top_k_of(generation.request)) {
    return Outcome::needs_all_logits;
  } else {
    distribution_.assign(list_, generation.request);
  }

  while (twin_ < max_distinct_samples && !rivals_.twins[twin_]) ++twin_;
  const bool is_own = twin_ == max_distinct_samples;
  token_ = distribution_.draw(generation.random_number(is_own ? sample_->number() : twin_,
                                                       sample_->generated(), attempt_++));
  if (token_ && (!sample_->allows(*token_) || (is_own && is_taken(*token_)))) {
    rule_out(*token_);
    return Outcome::again;
  }

  const bool adds_nothing = token_ && sample_->adds_nothing(*token_);
  if (is_own) {
    if (!adds_nothing) rivals_.twins.reset();
    return Outcome::settled;
  }
  if (token_ && !adds_nothing) rule_out(*token_);
  rivals_.twins[twin_++] = adds_nothing;
  attempt_ = 0;
  return Outcome::again;
}

bool Sampler::is_taken(Token token) const {
  return !sample_->first_word().started() &&
         std::ranges::count(std::span(rivals_.taken).first(rivals_.taken_count), token) > 0;
}

void Sampler::rule_out(Token token) {
  if (!logits_.empty()) {
    logits_[token] = never;
    return;
  }
  std::shift_left(std::ranges::find(list_, token, &model::Candidate::token), list_.end(), 1);
  list_ = list_.first(list_.size() - 1);
}

void Sampler::report_logprobs(Token token, Event& event, std::span<TokenLogprob> room) {
  const std::size_t count = sample_->generation().request.logprobs.value_or(0);
  model::Candidates own = own_candidates_;
  float logit = 0;
  if (own_logits_.empty()) {
    logit = std::ranges::find(own.best, token, &model::Candidate::token)->logit;
  } else {
    logit = own_logits_[token];
    own = {.log_sum_exp =
               kernels_.score(own_logits_.data(), int(own_logits_.size()), token).log_sum_exp};
    if (count > 0) own.best = model::highest_logits(kernels_, own_logits_, list_room_.first(count));
  }
  event.logprob = static_cast<float>(logit - own.log_sum_exp);
  room = room.first(std::min(count, own.best.size()));
  for (std::size_t rank = 0; rank < room.size(); ++rank) {
    room[rank] = {own.best[rank].token, static_cast<float>(own.best[rank].logit - own.log_sum_exp)};
  }
  event.top_logprobs = room;
}

int Sampler::draw_choice(const Generation& generation, int sample,
                         std::span<const float> logprobs) {
  const Request& request = generation.request;
  const std::span<float> left = logits_room_.first(logprobs.size());
  std::ranges::copy(logprobs, left.begin());
  for (int drawer = request.distinct ? 0 : sample;; ++drawer) {
    distribution_.assign(left, {.temperature = request.temperature, .top_k = 0});
    const int choice = distribution_.draw(generation.random_number(drawer, 0)).value_or(0);
    if (drawer == sample) return choice;
    left[choice] = never;
  }
}

}  // namespace gpt2::sampling
