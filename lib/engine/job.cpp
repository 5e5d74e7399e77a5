#include "engine/job.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>

#include "base/failure.hpp"
#include "engine/random.hpp"
#include "engine/stop_filter.hpp"

namespace gpt2::engine {
namespace {

constexpr std::size_t max_stops = 64;

template <class Value>
void require(bool holds, std::string_view name, Value value, std::string_view range) {
  if (!holds) fail(ErrorCode::invalid_input, "{} is {}, but must be {}", name, value, range);
}

bool is_utf8(std::string_view text) {
  std::string decoded(text::StreamDecoder::max_output(text.size()), '\0');
  decoded.resize(text::StreamDecoder().push(text, decoded));
  return decoded == text;
}

void check_settings(const Request& request, int context) {
  require(request.max_tokens >= 0, "max_tokens", request.max_tokens, "0 or more");
  require(request.samples >= 1, "samples", request.samples, "1 or more");
  require(request.temperature >= 0 && request.temperature <= 1000, "temperature",
          request.temperature, "from 0 (greedy) to 1000");
  require(request.top_k >= 0, "top_k", request.top_k, "0 (off) or more");
  require(request.top_p > 0 && request.top_p <= 1, "top_p", request.top_p,
          "above 0 and at most 1 (off)");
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

std::vector<Token> tokens_of(std::string_view text, std::vector<Token> tokens, bool special_tokens,
                             const Language& language) {
  if (!text.empty() && !tokens.empty()) {
    fail(ErrorCode::invalid_input, "a request has both text and tokens; give one of them");
  }
  for (const Token token : tokens) {
    if (token >= 0 && token < language.vocabulary) continue;
    fail(ErrorCode::invalid_input, "token {} is not in the model's vocabulary, which is 0 to {}",
         token, language.vocabulary - 1);
  }
  language.codec->encode(text, {.special_tokens = special_tokens}, tokens);
  return tokens;
}

Token first_token(const Language& language) {
  if (!language.first_token) {
    fail(ErrorCode::invalid_input,
         "this model has no token that starts a text; begin with some text of your own");
  }
  return *language.first_token;
}

std::uint64_t fresh_seed(const void* place) {
  const auto ticks = [](auto now) { return std::uint64_t(now.time_since_epoch().count()); };
  // The address tells apart requests and processes that read the same time.
  return random_bits({ticks(std::chrono::system_clock::now()),
                      ticks(std::chrono::steady_clock::now()),
                      reinterpret_cast<std::uintptr_t>(place)});
}

}  // namespace

std::unique_ptr<Job> make_job(Request request, const Language& language) {
  check_settings(request, language.context);
  request.tokens =
      tokens_of(request.prompt, std::move(request.tokens), request.special_tokens, language);
  if (request.tokens.empty()) request.tokens.push_back(first_token(language));

  auto job = std::make_unique<Job>();
  if (!request.seed) request.seed = fresh_seed(job.get());
  job->samples = request.samples;
  const text::Spacing spacing = language.codec->spacing_after(request.tokens, request.prompt);
  job->work = Generation{std::move(request), spacing};
  return job;
}

std::unique_ptr<Job> make_job(ScoreRequest request, const Language& language) {
  Scores scores;
  scores.tokens =
      tokens_of(request.text, std::move(request.tokens), request.special_tokens, language);
  if (request.bos) scores.tokens.insert(scores.tokens.begin(), first_token(language));
  if (std::ssize(scores.tokens) > language.context) {
    fail(ErrorCode::invalid_input, "the text has {} tokens, and the context holds {}; split it",
         scores.tokens.size(), language.context);
  }
  scores.logprobs.assign(scores.tokens.size(), std::numeric_limits<float>::quiet_NaN());
  scores.ranks.assign(scores.tokens.size(), 0);

  auto job = std::make_unique<Job>();
  job->work = Scoring{std::move(scores), std::move(request.on_logits)};
  return job;
}

void add_up(Scores& scores) {
  for (std::size_t i = 0; i < scores.tokens.size(); ++i) {
    if (scores.ranks[i] == 0) continue;
    scores.logprob += scores.logprobs[i];
    ++scores.scored;
  }
  scores.greedy = scores.scored > 0 && std::ranges::max(scores.ranks) == 1;
  scores.perplexity = scores.scored > 0 ? std::exp(-scores.logprob / double(scores.scored))
                                        : std::numeric_limits<double>::quiet_NaN();
}

}  // namespace gpt2::engine
