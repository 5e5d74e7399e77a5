// What an engine is asked, and what it answers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/result.hpp"
#include "gpt2/tokenizer.hpp"

namespace gpt2 {

/// Never 0, and never used twice by one engine.
using RequestId = std::uint64_t;

/// A text to continue.
struct Request {
  std::string prompt = {};  ///< With no prompt and no tokens, the sample is unconditional.
  int max_tokens = 128;
  std::optional<std::uint64_t> seed = {};  ///< Without one, events report the one chosen.
  std::vector<std::string> stop = {};      ///< The text ends before the first of these.

  float temperature = 0.8F;  ///< 0 is greedy.
  int top_k = 40;            ///< 0 is off.
  float top_p = 1.0F;        ///< 1 is off.

  int samples = 1;
  int keep = 0;  ///< Leading tokens that stay in view when the text outgrows the context.
  bool ignore_eos = false;
  bool special_tokens = true;      ///< False reads `<|endoftext|>` in the prompt as plain text.
  std::vector<Token> tokens = {};  ///< In place of `prompt`.
};

/// A text to score.
struct ScoreRequest {
  std::string text = {};
  std::vector<Token> tokens = {};  ///< In place of `text`.
  bool bos = false;  ///< Puts `<|endoftext|>` first, so that the first token has a score.
  bool special_tokens = true;

  /// Gets the logits that follow each of `Scores::tokens`, in order, on the stepping thread.
  std::function<void(std::size_t position, std::span<const float> logits)> on_logits = {};
};

struct Scores {
  std::vector<Token> tokens = {};    ///< With `bos`, `<|endoftext|>` is the first.
  std::vector<float> logprobs = {};  ///< Natural logs. NaN where a token has no score.
  std::vector<int> ranks = {};       ///< 1 is the likeliest token. 0 where there is no score.
  double logprob = 0;                ///< The sum over the scored tokens.
  std::size_t scored = 0;
  double perplexity = 0;  ///< NaN if nothing was scored.
  bool greedy = false;    ///< Every scored token has rank 1.
};

enum class Finish { length, eos, stop, cancelled, error };

/// One step of progress. Its views and pointers hold until the engine next steps.
struct Event {
  RequestId request = 0;
  int sample = 0;

  /// New text: whole UTF-8 characters, and no part of a stop string. Often empty.
  std::string_view text = {};
  std::optional<Token> token = {};  ///< The new token, unless it is the one that ends the text.

  /// Set on exactly one event of each sample: its last.
  std::optional<Finish> finish = {};
  const Error* error = nullptr;    ///< With `Finish::error`.
  const Scores* scores = nullptr;  ///< When a score request ends with `Finish::length`.

  std::uint64_t seed = 0;
  std::size_t prompt_tokens = 0;     ///< Of the whole prompt, before any cut.
  std::size_t truncated_tokens = 0;  ///< Prompt tokens that did not fit the context.
  std::size_t reused_tokens = 0;     ///< Prompt tokens that were already computed.
};

}  // namespace gpt2
