#include "flags/setting.hpp"

#include <charconv>
#include <cmath>
#include <cstdlib>
#include <limits>

#include "terminal/failure.hpp"

namespace cli {
namespace {

template <class Integer>
Integer parse_whole(const std::string& text, Integer least) {
  Integer value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || value < least) {
    fail(ErrorCode::invalid_input, "must be a whole number from {} to {}, not '{}'", least,
         std::numeric_limits<Integer>::max(), text);
  }
  return value;
}

gpt2::TokenBias parse_bias(const std::string& text) {
  const std::size_t equals = text.find('=');
  const std::string number = equals == std::string::npos ? "" : text.substr(equals + 1);
  char* stop = nullptr;
  const float bias = std::strtof(number.c_str(), &stop);
  if (number.empty() || *stop != '\0' || text.find_first_not_of("0123456789") != equals) {
    fail(ErrorCode::invalid_input,
         "must be a token's id and a bias, such as 198=-2.5 or 198=-inf, not '{}'", text);
  }
  return {parse_whole<gpt2::Token>(text.substr(0, equals), 0), bias};
}

struct Store {
  void operator()(bool* target) const { *target = true; }
  void operator()(Negated target) const { *target.value = false; }
  void operator()(int* target) const { *target = parse_integer(text, least); }
  void operator()(float* target) const { *target = parse_number(text, least); }
  void operator()(std::optional<int>* target) const { *target = parse_integer(text, least); }
  void operator()(std::optional<std::uint64_t>* target) const {
    *target = parse_whole<std::uint64_t>(text, 0);
  }
  void operator()(std::string* target) const { *target = text; }
  void operator()(std::optional<std::string>* target) const { *target = text; }
  void operator()(std::vector<std::string>* target) const { target->push_back(text); }
  void operator()(std::vector<gpt2::Token>* target) const {
    target->push_back(parse_integer(text, least));
  }
  void operator()(std::vector<gpt2::TokenBias>* target) const {
    target->push_back(parse_bias(text));
  }

  std::string text;
  int least;
};

Setting no_special(bool& special_tokens) {
  return {"no-special", Negated{&special_tokens}, "", "Read <|endoftext|> as plain text"};
}

}  // namespace

void set_from_text(const Setting& setting, const std::string& text) {
  std::visit(Store{text, setting.least}, setting.target);
}

int parse_integer(const std::string& text, int least) { return parse_whole(text, least); }

float parse_number(const std::string& text, int least) {
  char* stop = nullptr;
  const float value = std::strtof(text.c_str(), &stop);
  if (text.empty() || *stop != '\0' || !std::isfinite(value) || value < static_cast<float>(least)) {
    fail(ErrorCode::invalid_input, "must be a number of at least {}, such as 0.9, not '{}'", least,
         text);
  }
  return value;
}

Settings settings_of(gpt2::Request& request) {
  return {
      {"samples", &request.samples, "N", "Continuations of each prompt", 1},
      {"first-sample", &request.first_sample, "N",
       "Number the samples from N, to replay a later one"},
      {"max-tokens", &request.max_tokens, "N", "Most tokens in a continuation"},
      {"min-tokens", &request.min_tokens, "N", "Tokens before the model may end the text"},
      {"end-at-sentence", &request.end_at_sentence, "", "End where the first sentence does"},
      {"end-at-word", &request.end_at_word, "", "End where the first word does"},
      {"ignore-eos", &request.ignore_eos, "", "Go on past <|endoftext|>"},
      {"seed", &request.seed, "N", "The same seed gives the same text"},
      {"temperature", &request.temperature, "T", "Higher is wilder; 0 is greedy"},
      {"top-k", &request.top_k, "N", "Draw from the N likeliest tokens; 0 is off"},
      {"top-p", &request.top_p, "P", "Draw from the likeliest tokens that add up to P"},
      {"min-p", &request.min_p, "P", "Draw from tokens at least P times as likely as the first"},
      {"repetition-penalty", &request.repetition_penalty, "R", "Above 1, seen tokens get rarer"},
      {"no-repeat-ngram", &request.no_repeat_ngram, "N",
       "Never repeat N tokens in a row; 0 is off"},
      {"logit-bias", &request.logit_bias, "ID=BIAS", "Add to a token's logit; may be repeated"},
      {"ban", &request.ban, "TEXT", "Never write this word or phrase; may be repeated"},
      {"stop", &request.stop, "TEXT", "End before this text; may be repeated"},
      {"keep", &request.keep, "N", "Leading tokens that stay in view in a long text"},
      {"heal", &request.heal, "", "Let the model finish the prompt's last word"},
      {"distinct", &request.distinct, "", "Samples differ in their first word"},
      {"logprobs", &request.logprobs, "K", "In JSON, log-probabilities and the K likeliest tokens"},
      {"priority", &request.priority, "N", "A higher one goes first, and may pause lower ones",
       std::numeric_limits<int>::min()},
      no_special(request.special_tokens),
      {"choice", &request.choices, "TEXT", "The text is exactly one of these; may be repeated"},
  };
}

Settings settings_of(gpt2::ScoreRequest& request) {
  return {
      {"bos", &request.bos, "", "Put the start token first, so that the next has a score"},
      {"stride", &request.stride, "N", "Tokens between windows (default: half the context)", 1},
      no_special(request.special_tokens),
  };
}

Settings settings_of(gpt2::EncodeOptions& options) { return {no_special(options.special_tokens)}; }

}  // namespace cli
