#include "engine/generation.hpp"

#include <algorithm>
#include <chrono>

#include "engine/random.hpp"
#include "engine/sampler.hpp"
#include "engine/stop_filter.hpp"
#include "model/backend.hpp"

namespace gpt2::engine {
namespace {

constexpr std::size_t max_stops = 64;
constexpr std::size_t max_healed_tokens = 4;

bool is_utf8(std::string_view text) {
  std::string decoded(text::StreamDecoder::max_output(text.size()), '\0');
  decoded.resize(text::StreamDecoder().push(text, decoded));
  return decoded == text;
}

void check_sampling(const Request& request, const Language& language) {
  require(request.temperature >= 0 && request.temperature <= 1000, "temperature",
          request.temperature, "from 0 (greedy) to 1000");
  require(request.top_k >= 0, "top_k", request.top_k, "0 (off) or more");
  require(request.top_p > 0 && request.top_p <= 1, "top_p", request.top_p,
          "above 0 and at most 1 (off)");
  require(request.min_p >= 0 && request.min_p <= 1, "min_p", request.min_p, "from 0 (off) to 1");
  require(request.repetition_penalty >= 0.01F && request.repetition_penalty <= 100,
          "repetition_penalty", request.repetition_penalty, "from 0.01 to 100, where 1 is off");
  require(request.no_repeat_ngram >= 0, "no_repeat_ngram", request.no_repeat_ngram,
          "0 (off) or more");
  const int logprobs = request.logprobs.value_or(0);
  require(logprobs >= 0 && logprobs <= Sampler::few, "logprobs", logprobs,
          fmt::format("from 0 to {}", Sampler::few));
  require(std::ssize(request.logit_bias) <= language.vocabulary, "the number of logit biases",
          request.logit_bias.size(), fmt::format("at most {}", language.vocabulary));
  for (const auto [token, bias] : request.logit_bias) {
    language.check(token);
    require(bias <= 1e6F, "a logit bias", bias, "from minus infinity to 1000000");
  }
}

void check_extent(const Request& request, int context) {
  require(request.max_tokens >= 0, "max_tokens", request.max_tokens, "0 or more");
  require(request.min_tokens >= 0 && request.min_tokens <= request.max_tokens, "min_tokens",
          request.min_tokens, fmt::format("from 0 to max_tokens, {}", request.max_tokens));
  require(request.samples >= 1, "samples", request.samples, "1 or more");
  require(!request.distinct || request.samples <= max_distinct_samples, "samples", request.samples,
          fmt::format("at most {} if they are to be distinct", max_distinct_samples));
  require(request.keep >= 0 && request.keep < context, "keep", request.keep,
          fmt::format("from 0 to {}, which is one less than the context", context - 1));

  require(request.stop.size() <= max_stops, "the number of stop strings", request.stop.size(),
          fmt::format("at most {}", max_stops));
  for (const std::string& stop : request.stop) {
    require(!stop.empty() && stop.size() <= StopFilter::max_stop_bytes, "a stop string's length",
            stop.size(), fmt::format("from 1 to {} bytes", StopFilter::max_stop_bytes));
    if (!is_utf8(stop)) fail(ErrorCode::invalid_input, "a stop string is not valid UTF-8");
  }
}

/// The longest end of the prompt that one token could spell, or spell and go on from.
Healing find_healing(const Request& request, const Language& language) {
  const text::Codec& codec = *language.codec;
  std::span<const Token> prompt = request.tokens;
  // SentencePiece may drop a last space, and the word before it is finished.
  if (prompt.empty() ||
      (request.prompt.ends_with(' ') && !codec.bytes(prompt.back()).ends_with(' '))) {
    return {};
  }
  // Something must be left to continue from.
  if (!language.first_token) prompt = prompt.subspan(1);

  Healing healing;
  std::string end;
  for (std::size_t count = 1; count <= std::min(prompt.size(), max_healed_tokens); ++count) {
    const Token token = prompt[prompt.size() - count];
    if (token == language.last_token || codec.bytes(token).empty()) break;
    end.insert(0, codec.bytes(token));
    for (Token candidate = 0; candidate < codec.size(); ++candidate) {
      if (candidate == language.last_token || !codec.bytes(candidate).starts_with(end)) continue;
      if (healing.tokens != count) healing = {count, end, {}};
      if (codec.bytes(candidate) == end) healing.unchanged = candidate;
    }
    if (end.starts_with(' ')) break;
  }
  return healing;
}

std::uint64_t fresh_seed(const void* place) {
  const auto ticks = [](auto now) { return std::uint64_t(now.time_since_epoch().count()); };
  // The address tells apart requests and processes that read the same time.
  return random_bits({ticks(std::chrono::system_clock::now()),
                      ticks(std::chrono::steady_clock::now()),
                      reinterpret_cast<std::uintptr_t>(place)});
}

}  // namespace

Generation::Generation(Request from, const Language& language)
    : request(std::move(from)), seed(request.seed.value_or(fresh_seed(this))), ban(request.ban) {
  check_sampling(request, language);
  check_extent(request, language.context);

  std::vector<Token>& tokens = request.tokens;
  tokens = language.tokens_of(request.prompt, std::move(tokens), request.special_tokens);
  if (request.heal) healing = find_healing(request, language);
  tokens.resize(tokens.size() - healing.tokens);
  if (tokens.empty()) tokens.push_back(language.required_first_token());
  spacing = language.codec->spacing_after(tokens, healing.tokens > 0 ? "" : request.prompt);
}

int Generation::top(const Language& language) const {
  const int top_k = request.temperature == 0 ? 1 : request.top_k;
  const bool reorders = !request.logit_bias.empty() || request.repetition_penalty != 1 ||
                        request.no_repeat_ngram > 0 || request.on_logits || healing.tokens > 0 ||
                        !request.ban.empty() || request.distinct;
  if (reorders || top_k == 0 || top_k > model::max_top) return 0;
  // One more, as `min_tokens` may rule out the token that ends a text.
  const int needed = std::max(top_k + language.textless_tokens + 1, request.logprobs.value_or(0));
  return needed <= model::max_top ? std::min(needed, language.vocabulary) : 0;
}

}  // namespace gpt2::engine
