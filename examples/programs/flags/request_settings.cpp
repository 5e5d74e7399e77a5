#include "flags/request_settings.hpp"

namespace cli {
namespace {

Setting no_special(bool& special_tokens) {
  return {"no-special", Negated{&special_tokens}, "", "Read <|endoftext|> as plain text"};
}

}  // namespace

Settings settings_of(gpt2::Request& request) {
  return {
      {"samples", &request.samples, "N", "Continuations of each prompt", 1},
      {"max-tokens", &request.max_tokens, "N", "Most tokens in a continuation"},
      {"min-tokens", &request.min_tokens, "N", "Tokens before the model may end the text"},
      {"end-at-sentence", &request.end_at_sentence, "", "End where the first sentence does"},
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
      {"distinct", &request.distinct, "", "Samples differ from their first token"},
      {"logprobs", &request.logprobs, "K", "In JSON, log-probabilities and the K likeliest tokens"},
      no_special(request.special_tokens),
  };
}

Settings settings_of(gpt2::ScoreRequest& request) {
  return {
      {"bos", &request.bos, "", "Put <|endoftext|> first, so that the first token has a score"},
      {"stride", &request.stride, "N", "Tokens between a long text's windows (default: half one)",
       1},
      no_special(request.special_tokens),
  };
}

Settings settings_of(gpt2::EncodeOptions& options) { return {no_special(options.special_tokens)}; }

}  // namespace cli
