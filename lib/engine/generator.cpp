#include "engine/generator.hpp"

#include <algorithm>

#include "base/units.hpp"
#include "engine/penalties.hpp"
#include "engine/random.hpp"
#include "text/sentence.hpp"

namespace gpt2::engine {
namespace {

using Turn = Generator::Turn;

bool is_healing(const Turn& turn) {
  return turn.draft.generated == 0 && turn.generation.healing.tokens > 0;
}

bool ends_text(const Turn& turn, Token token) {
  return token == turn.language.last_token && !turn.generation.request.ignore_eos;
}

/// What a token would add to the text.
struct Addition {
  std::string_view spelled;
  std::string_view fresh;  ///< Its end, without the healed bytes that the prompt already shows.
  text::Spacing spacing;
};

Addition addition_of(const Turn& turn, Token token) {
  Addition addition{.spelled = {}, .fresh = {}, .spacing = turn.draft.spacing};
  if (ends_text(turn, token)) return addition;
  const text::Codec& codec = *turn.language.codec;
  addition.spelled = codec.next_bytes(token, addition.spacing);
  addition.fresh = is_healing(turn)
                       ? codec.bytes(token).substr(turn.generation.healing.bytes.size())
                       : addition.spelled;
  return addition;
}

bool ends_at_sentence(const Turn& turn, std::string_view next) {
  const Request& request = turn.generation.request;
  return request.end_at_sentence && turn.draft.has_text &&
         turn.draft.generated >= request.min_tokens &&
         text::sentence_ends(turn.draft.tail.view(), next);
}

bool is_allowed(const Turn& turn, Token token) {
  if (turn.language.codec->bytes(token).empty()) return false;
  const Addition addition = addition_of(turn, token);
  Tail before = turn.draft.tail;
  before.append(addition.spelled.substr(0, addition.spelled.size() - addition.fresh.size()));
  return !turn.generation.ban.completes(before.view(), addition.fresh);
}

void keep_healers(const Turn& turn, std::span<float> logits) {
  const text::Codec& codec = *turn.language.codec;
  const std::string_view start = turn.generation.healing.bytes;
  for (Token token = 0, size = codec.size(); token < size; ++token) {
    if (!codec.bytes(token).starts_with(start)) logits[token] = never;
  }
  if (turn.language.last_token) logits[*turn.language.last_token] = never;
}

}  // namespace

void Tail::append(std::string_view bytes) {
  bytes.remove_prefix(bytes.size() - std::min(bytes.size(), bytes_.size()));
  const std::size_t kept = std::min(size_, bytes_.size() - bytes.size());
  std::shift_left(bytes_.begin(), bytes_.begin() + size_, std::ptrdiff_t(size_ - kept));
  size_ = kept + bytes.copy(bytes_.data() + kept, bytes.size());
}

Draft::Draft(const Generation& generation, int sample, const text::Codec& codec)
    : twins(generation.request.distinct ? (1U << sample) - 1 : 0), spacing(generation.spacing) {
  const std::span<const Token> prompt = generation.request.tokens;
  for (const Token token : prompt.last(std::min(prompt.size(), text::WordBan::lookback_bytes))) {
    tail.append(codec.bytes(token));
  }
}

Generator::Generator(const kernels::Kernels& kernels, int vocabulary, int context, Arena& arena)
    : kernels_(kernels),
      sampler_(kernels, vocabulary, arena),
      controlled_(arena.make<float>(round_up(vocabulary, kernels::lanes), Use::scratch)),
      scratch_(arena.make<float>(context, Use::scratch)) {}

bool Generator::advance(const Turn& turn, std::span<float> logits, Event& event, Outbox& outbox) {
  const Request& request = turn.generation.request;
  Draft& draft = turn.draft;
  const std::span<const float> own_logits = logits;
  if (request.logprobs) logits = controlled_.first(logits.size());
  bool threw = false;
  if (!draft.choice) {
    if (request.logprobs) std::ranges::copy(own_logits, logits.begin());
    threw = !apply_controls(turn, logits);
    draft.choice = {.had_twins = draft.twins.any()};
  }
  // A vocabulary may be padded with rows that stand for no text.
  if (!threw && !draw(turn, event.sample, logits.first(turn.language.codec->size()))) return false;
  const bool had_twins = draft.choice->had_twins;
  const std::optional<Token> token = draft.choice->token;
  draft.choice.reset();

  Addition addition = token ? addition_of(turn, *token) : Addition{};
  if (threw) {
    event.error = &turn.errors.callback_threw;
  } else if (!token && !had_twins) {
    event.error = &turn.errors.no_token_left;
  } else if (token && ends_text(turn, *token)) {
    event.finish = Finish::eos;
  } else if (!token || ends_at_sentence(turn, addition.fresh)) {
    // Without a token, the other samples took all that there was.
    event.finish = Finish::stop;
    addition = {};
  } else {
    event.token = token;
    draft.spacing = addition.spacing;
    draft.tail.append(addition.spelled);
    draft.has_text = draft.has_text || !addition.fresh.empty();
    if (++draft.generated == request.max_tokens) event.finish = Finish::length;
    if (request.logprobs) report_logprobs(turn, own_logits, event, outbox);
  }

  const bool last = event.finish || event.error != nullptr;
  const auto [text, stopped] =
      draft.filter.push(addition.fresh, request.stop, last, outbox.free_text());
  event.text = text;
  if (stopped) event.finish = Finish::stop;
  return true;
}

bool Generator::apply_controls(const Turn& turn, std::span<float> logits) {
  const Request& request = turn.generation.request;
  // The prompt's own end is no repetition, and may be all that healing has to choose from.
  const std::optional<Token> exempt =
      is_healing(turn) ? turn.generation.healing.unchanged : std::nullopt;
  const float exempt_logit = logits[exempt.value_or(0)];
  apply_penalties(request, turn.in_view, logits, scratch_);
  if (exempt) logits[*exempt] = exempt_logit;

  if (turn.language.last_token && turn.draft.generated < request.min_tokens) {
    logits[*turn.language.last_token] = never;
  }
  if (request.on_logits) {
    try {
      turn.mode.as_host([&] { request.on_logits(turn.in_view, logits); });
    } catch (...) {
      return false;
    }
    // Infinity forces a token, and NaN rules one out.
    for (float& logit : logits) logit = logit > never ? std::min(logit, 1e30F) : never;
  }
  if (is_healing(turn)) keep_healers(turn, logits);
  return true;
}

/// Makes one draw, and returns whether that settled the sample's token.
bool Generator::draw(const Turn& turn, int sample, std::span<float> logits) {
  const Request& request = turn.generation.request;
  Choice& choice = *turn.draft.choice;
  auto& twins = turn.draft.twins;
  // Twins have the same logits, so a sample can work out what they drew, wherever and whenever they
  // run, and take something else.
  while (choice.twin < max_distinct_samples && !twins[choice.twin]) ++choice.twin;
  const int drawer = choice.twin < max_distinct_samples ? choice.twin : sample;
  const double fraction =
      random_fraction({turn.generation.seed, std::uint64_t(drawer),
                       request.tokens.size() + turn.draft.generated, choice.attempt++});
  const std::optional<Token> token = sampler_.distribution(logits, request).draw(fraction);
  // Tokens that text rules forbid are found by drawing them: checking all would cost far more.
  if (token && !is_allowed(turn, *token)) {
    logits[*token] = never;
    return false;
  }

  const bool adds_nothing = token && is_healing(turn) && addition_of(turn, *token).fresh.empty();
  if (drawer == sample) {
    if (!adds_nothing) twins.reset();
    choice.token = token;
    return true;
  }
  if (token && !adds_nothing) logits[*token] = never;
  twins[choice.twin++] = adds_nothing;
  choice.attempt = 0;
  return false;
}

void Generator::report_logprobs(const Turn& turn, std::span<const float> logits, Event& event,
                                Outbox& outbox) {
  const Token token = event.token.value_or(0);
  const double normaliser =
      turn.normaliser ? *turn.normaliser
                      : kernels_.score(logits.data(), int(logits.size()), token).normaliser;
  event.logprob = static_cast<float>(logits[token] - normaliser);
  const int count = turn.generation.request.logprobs.value_or(0);
  if (count == 0) return;

  const auto highest = sampler_.highest(logits, count);
  const std::span top = outbox.free_logprobs().first(highest.size());
  std::ranges::transform(highest, top.begin(), [&](const Sampler::Candidate& candidate) {
    return TokenLogprob{candidate.token, static_cast<float>(candidate.logit - normaliser)};
  });
  event.top_logprobs = top;
}

}  // namespace gpt2::engine
