#include "sampling/generation.hpp"

#include <algorithm>
#include <chrono>
#include <limits>

#include "sampling/distribution.hpp"
#include "text/utf8.hpp"

namespace gpt2::sampling {
namespace {

constexpr std::size_t max_prompt_bytes = 8 << 20;
constexpr std::size_t max_stops = 64;
constexpr std::size_t max_healed_tokens = 4;
/// So much of a prompt's end settles how the text after it is cut into tokens.
constexpr std::size_t joint_bytes = 64;

bool is_utf8(std::string_view text) {
  std::string decoded(text::StreamDecoder::max_output(text.size()), '\0');
  decoded.resize(text::StreamDecoder().push(text, decoded));
  return decoded == text;
}

void check_sampling(const Request& request, const Encoder& encoder) {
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
  require(logprobs >= 0 && logprobs <= Distribution::max_listed, "logprobs", logprobs,
          fmt::format("from 0 to {}", Distribution::max_listed));
  require(std::ssize(request.logit_bias) <= encoder.vocabulary, "the number of logit biases",
          request.logit_bias.size(), fmt::format("at most {}", encoder.vocabulary));
  for (const auto [token, bias] : request.logit_bias) {
    encoder.check(token);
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
  const int last_first =
      (request.distinct ? max_distinct_samples : std::numeric_limits<int>::max()) - request.samples;
  require(request.first_sample >= 0 && request.first_sample <= last_first, "first_sample",
          request.first_sample, fmt::format("from 0 to {}", last_first));
  require(request.prompt.size() <= max_prompt_bytes, "the prompt's length", request.prompt.size(),
          fmt::format("at most {} bytes; give only its end, since the model sees no more",
                      max_prompt_bytes));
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

void check_combinations(const Request& request) {
  const auto refuse = [](bool both, std::string_view one, std::string_view other) {
    if (both)
      fail(ErrorCode::invalid_input, "`{}` cannot be combined with `{}`; leave one out", one,
           other);
  };
  refuse(request.end_at_word && request.min_tokens > 0, "end_at_word", "min_tokens");
  if (request.constraint) {
    refuse(request.heal, "constraint", "heal");
    refuse(request.distinct, "constraint", "distinct");
  }
  if (!request.choices.empty()) {
    refuse(request.constraint != nullptr, "choices", "constraint");
    refuse(request.heal, "choices", "heal");
    refuse(!request.logit_bias.empty(), "choices", "logit_bias");
    refuse(request.repetition_penalty != 1, "choices", "repetition_penalty");
    refuse(request.no_repeat_ngram > 0, "choices", "no_repeat_ngram");
    refuse(request.min_tokens > 0, "choices", "min_tokens");
    refuse(bool(request.on_logits), "choices", "on_logits");
    refuse(request.end_at_sentence, "choices", "end_at_sentence");
    refuse(request.end_at_word, "choices", "end_at_word");
  }
  if (request.resume.empty()) return;
  require(request.samples == 1, "samples", request.samples,
          "1 to resume a text; name its sample with `first_sample`");
  if (!request.seed && request.temperature > 0) {
    fail(ErrorCode::invalid_input,
         "`resume` needs the text's `seed`, which each of its events reported");
  }
}

/// GPT-2 spells a paragraph break as one token at the end of a text, and as two before a word. So a
/// model that sees the one token expects anything but prose. Returns whether it changed the prompt.
bool respell_last_break(std::vector<Token>& prompt, const Encoder& encoder) {
  std::string blank;
  auto first = prompt.end();
  for (; first != prompt.begin() && blank.size() < joint_bytes; --first) {
    const std::string_view bytes = encoder.codec.bytes(first[-1]);
    if (bytes.empty() || bytes.find_first_not_of(" \t\r\n") != std::string_view::npos) break;
    blank.insert(0, bytes);
  }
  if (blank.empty() || blank.ends_with(' ')) return false;

  std::vector<Token> tokens = encoder.encode_after("x", blank + 'x', false);
  if (tokens.empty()) return false;
  tokens.pop_back();
  std::string spelled;
  for (const Token token : tokens) spelled += encoder.codec.bytes(token);
  if (spelled != blank || std::equal(first, prompt.end(), tokens.begin(), tokens.end()))
    return false;
  prompt.erase(first, prompt.end());
  prompt.insert(prompt.end(), tokens.begin(), tokens.end());
  return true;
}

/// The longest end of the prompt that one token could spell, or spell and go on from.
Healing find_healing(const Request& request, const Encoder& encoder) {
  const text::Codec& codec = encoder.codec;
  const text::Language& language = encoder.language;
  std::span<const Token> prompt = request.tokens;
  if (prompt.empty()) return {};
  // Some tokenizers drop a last space or line break. The word before it is finished all the same.
  for (const char blank : std::string_view(" \t\r\n")) {
    if (request.prompt.ends_with(blank) && !codec.bytes(prompt.back()).ends_with(blank)) return {};
  }
  // Something must be left to continue from.
  if (!language.start_token) prompt = prompt.subspan(1);

  Healing healing;
  std::string end;
  for (std::size_t count = 1; count <= std::min(prompt.size(), max_healed_tokens); ++count) {
    const Token token = prompt[prompt.size() - count];
    if (language.is_end(token) || token == language.start_token || codec.bytes(token).empty())
      break;
    end.insert(0, codec.bytes(token));
    for (Token candidate = 0; candidate < encoder.drawable; ++candidate) {
      if (!codec.bytes(candidate).starts_with(end) || language.is_end(candidate)) continue;
      if (healing.tokens != count) healing = {count, end, {}};
      if (codec.bytes(candidate) == end) healing.unchanged = candidate;
    }
    if (end.starts_with(' ') || end.starts_with('\n')) break;
  }
  return healing;
}

/// Spells each choice as it would be after the prompt, and checks that it can be the whole text.
void add_choices(Generation& generation, int context) {
  const Request& request = generation.request;
  require(std::ssize(request.choices) <= max_choices, "the number of choices",
          request.choices.size(), fmt::format("at most {}", max_choices));
  require(
      !request.distinct || request.first_sample + request.samples <= std::ssize(request.choices),
      "samples", request.first_sample + request.samples,
      "no more than the choices if they are to be distinct");
  std::string_view before = request.prompt;
  before.remove_prefix(before.size() - std::min(before.size(), joint_bytes));
  while (!before.empty() && text::first_character(before).state != text::Character::State::whole) {
    before.remove_prefix(1);
  }

  const int most_tokens = std::min(request.max_tokens, context - request.keep);
  for (const std::string& choice : request.choices) {
    const auto refuse = [&](std::string_view fault) {
      fail(ErrorCode::invalid_input, "choice {} {}", generation.choices.size(), fault);
    };
    if (choice.size() > text::max_token_bytes)
      refuse(fmt::format("is longer than the limit of {} bytes", text::max_token_bytes));
    if (!is_utf8(choice)) refuse("is not valid UTF-8");
    const auto is_in_choice = [&](const std::string& stop) {
      return choice.find(stop) != std::string::npos;
    };
    if (std::ranges::any_of(request.stop, is_in_choice))
      refuse("holds a stop string, which would cut it; leave `stop` out");
    if (generation.ban.completes(generation.tail.view(), choice))
      refuse("holds a banned word; leave one of them out");
    std::vector<Token> tokens =
        generation.encoder.encode_after(before, choice, request.special_tokens);
    if (tokens.empty()) refuse("is empty; give each choice some text");
    if (std::ssize(tokens) > most_tokens) {
      refuse(fmt::format("has {} tokens, and `max_tokens` and the context allow {}", tokens.size(),
                         most_tokens));
    }
    generation.longest_choice = std::max(generation.longest_choice, int(tokens.size()));
    generation.choices.push_back(std::move(tokens));
  }
}

std::uint64_t fresh_seed(const void* place) {
  const auto ticks = [](auto now) { return std::uint64_t(now.time_since_epoch().count()); };
  // The address tells apart requests and processes that read the same time.
  return random_bits({ticks(std::chrono::system_clock::now()),
                      ticks(std::chrono::steady_clock::now()),
                      reinterpret_cast<std::uintptr_t>(place)});
}

}  // namespace

void Tail::append(std::string_view bytes) {
  bytes.remove_prefix(bytes.size() - std::min(bytes.size(), bytes_.size()));
  const std::size_t kept = std::min(size_, bytes_.size() - bytes.size());
  std::shift_left(bytes_.begin(), bytes_.begin() + size_, std::ptrdiff_t(size_ - kept));
  size_ = kept + bytes.copy(bytes_.data() + kept, bytes.size());
}

Generation::Generation(Request from, const Encoder& model_encoder, int context)
    : encoder(model_encoder),
      request(std::move(from)),
      seed(request.seed.value_or(fresh_seed(this))),
      ban(request.ban) {
  if (const std::string& refusal = encoder.language.generation_refusal; !refusal.empty()) {
    fail(ErrorCode::bad_model, "{}", refusal);
  }
  check_sampling(request, encoder);
  check_extent(request, context);
  check_combinations(request);

  std::vector<Token>& tokens = request.tokens;
  const bool from_text = tokens.empty();
  tokens = encoder.tokens_of(request.prompt, std::move(tokens), request.special_tokens);
  if (request.heal && !respell_last_break(tokens, encoder))
    healing = find_healing(request, encoder);
  tokens.resize(tokens.size() - healing.tokens);
  if (from_text) {
    for (const Token token : encoder.language.prefix) encoder.check(token);
    tokens.insert(tokens.begin(), encoder.language.prefix.begin(), encoder.language.prefix.end());
  }
  if (tokens.empty()) tokens.push_back(encoder.start_token());
  prompt_tokens = tokens.size();

  spacing = encoder.codec.spacing_after(tokens, healing.tokens > 0 ? "" : request.prompt);
  for (const Token token :
       std::span(tokens).last(std::min(tokens.size(), WordBan::lookback_bytes))) {
    tail.append(encoder.codec.bytes(token));
  }
  if (!request.choices.empty()) add_choices(*this, context);
  std::string().swap(request.prompt);
  std::vector<std::string>().swap(request.ban);
}

double Generation::random_number(int sample, int generated, int attempt) const {
  return random_fraction(
      {seed, std::uint64_t(sample), prompt_tokens + generated, std::uint64_t(attempt)});
}

std::uint64_t Generation::memory_bytes() const {
  constexpr std::uint64_t item_bytes = 64;  // A string or a vector, and what the allocator adds.
  std::uint64_t bytes = ban.memory_bytes() + request.logit_bias.capacity() * sizeof(TokenBias) +
                        (request.tokens.capacity() + request.resume.capacity()) * sizeof(Token);
  for (const std::string& stop : request.stop) bytes += item_bytes + stop.capacity();
  for (const std::string& choice : request.choices) bytes += item_bytes + choice.capacity();
  for (const auto& tokens : choices) bytes += item_bytes + tokens.capacity() * sizeof(Token);
  return bytes;
}

}  // namespace gpt2::sampling
