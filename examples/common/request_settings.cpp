#include "common/request_settings.hpp"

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
      {"ignore-eos", &request.ignore_eos, "", "Go on past <|endoftext|>"},
      {"seed", &request.seed, "N", "The same seed gives the same text"},
      {"temperature", &request.temperature, "T", "Higher is wilder; 0 is greedy"},
      {"top-k", &request.top_k, "N", "Draw from the N likeliest tokens; 0 is off"},
      {"top-p", &request.top_p, "P", "Draw from the likeliest tokens that add up to P"},
      {"stop", &request.stop, "TEXT", "End before this text; may be repeated"},
      {"keep", &request.keep, "N", "Leading tokens that stay in view in a long text"},
      no_special(request.special_tokens),
  };
}

Settings settings_of(gpt2::ScoreRequest& request) {
  return {
      {"bos", &request.bos, "", "Put <|endoftext|> first, so that the first token has a score"},
      no_special(request.special_tokens),
  };
}

Settings settings_of(gpt2::EncodeOptions& options) { return {no_special(options.special_tokens)}; }

}  // namespace cli
