// What an engine is asked, and what it answers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/constraint.hpp"
#include "gpt2/result.hpp"
#include "gpt2/tokenizer.hpp"

namespace gpt2 {

/// Never 0, and never used twice by one engine.
using RequestId = std::uint64_t;

struct TokenBias {
  Token token = 0;
  float bias = 0;  ///< Added to the token's logit. Minus infinity rules the token out.
};

/// A text to continue. The controls on logits have transformers' meanings and order: bias,
/// repetition penalty, n-grams, minimum length, `on_logits`, temperature, top-k, top-p, min-p.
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

  float min_p = 0.0F;               ///< 0 is off.
  float repetition_penalty = 1.0F;  ///< 1 is off. For the tokens in view, as is the next.
  int no_repeat_ngram = 0;          ///< 0 is off.
  int min_tokens = 0;  ///< The text has so many before an end token or a sentence's end counts.
  std::vector<TokenBias> logit_bias = {};

  std::vector<std::string> ban = {};  ///< Whole words or phrases, in any case, that never come.
  bool end_at_sentence = false;       ///< Ends the text where its first sentence does.
  bool heal = false;      ///< Lets the model finish the prompt's last word, as autocomplete needs.
  bool distinct = false;  ///< Samples differ in their first word. For up to 16 of them.

  /// Events carry each token's log-probability, and so many of the likeliest tokens, up to 256.
  std::optional<int> logprobs = {};
  /// May change the logits before each token. Runs on the stepping thread.
  std::function<void(std::span<const Token> in_view, std::span<float> logits)> on_logits = {};

  /// The text is exactly one of these, drawn by its whole probability at `temperature`.
  std::vector<std::string> choices = {};
  /// The text fits this rule. It ends with `Finish::stop` or `eos` only if it is complete.
  std::shared_ptr<const Constraint> constraint = {};
  /// The tokens that this same request has already given. The events go on after the last of them.
  std::vector<Token> resume = {};
  int first_sample = 0;      ///< Samples are numbered from here, so one can be replayed alone.
  int priority = 0;          ///< Higher goes first, and pauses lower if it needs the room.
  bool end_at_word = false;  ///< Ends the text where its first word does.
};

/// A text to score, of any length.
struct ScoreRequest {
  std::string text = {};
  std::vector<Token> tokens = {};  ///< In place of `text`.
  bool bos = false;  ///< Puts `<|endoftext|>` first, so that the first token has a score.
  bool special_tokens = true;

  /// Gets the logits that follow each of `Scores::tokens`, in order, for a text within one
  /// context. Runs on the stepping thread.
  std::function<void(std::size_t position, std::span<const float> logits)> on_logits = {};

  /// Comes before `text`, and is not scored. Requests that share one share its computation.
  std::string context = {};
  int stride = 0;      ///< How far the windows of a long text lie apart. 0 is half a context.
  bool words = false;  ///< Fills `Scores::words`.
  bool word_boundary_correction = false;  ///< Pimentel and Meister's (2024), for `words`.
  int priority = 0;                       ///< As in a `Request`.

  bool entropy = false;  ///< Fills `Scores::entropies`.
  /// Fills `Scores::hidden`. Layers count as in transformers: 0 is the embedding, and the last has
  /// the final norm. -1 is the last.
  std::vector<int> hidden_layers = {};
  /// False scores nothing, and so skips the head and the layers after the deepest of
  /// `hidden_layers`. `entropy`, `on_logits` and the boundary correction override it.
  bool logprobs = true;
  /// Fills `Scores::words`, with the punctuation before and after a word as words of their own.
  bool split_punctuation = false;

  /// In place of `text`: its words or phrases, as a table gives them one to a row. `Scores::words`
  /// then has one for each of them, and none for the context.
  std::vector<std::string> word_list = {};
  std::string word_separator = " ";  ///< Joins those words to each other, and to the context.
};

/// A word between whitespace. Its tokens include the whitespace before it.
struct Word {
  std::size_t offset = 0;  ///< Its bytes in `Scores::text`.
  std::size_t size = 0;
  std::size_t first_token = 0;
  std::size_t tokens = 0;
  double surprisal_bits = 0;  ///< NaN if one of its tokens has no score.
};

struct Scores {
  std::vector<Token> tokens = {};    ///< `<|endoftext|>` with `bos`, the context's, the text's.
  std::vector<float> logprobs = {};  ///< Natural logs. NaN where a token has no score.
  std::vector<int> ranks = {};       ///< 1 is the likeliest token. 0 where there is no score.
  double logprob = 0;                ///< The sum over the scored tokens.
  std::size_t scored = 0;
  double perplexity = 0;  ///< NaN if nothing was scored.
  bool greedy = false;    ///< Every scored token has rank 1.

  std::string text = {};  ///< What the tokens spell, but for the one that `bos` adds.
  /// Token i is the bytes of `text` from offset i up to offset i + 1.
  std::vector<std::size_t> offsets = {};
  std::vector<Word> words = {};

  /// In bits, of the distribution that each token was drawn from. NaN where it has no score.
  std::vector<float> entropies = {};
  /// For each of `ScoreRequest::hidden_layers`, every token's state there: [tokens x width].
  std::vector<std::vector<float>> hidden = {};
  /// With `ScoreRequest::word_list`: for each of `words`, the entry that it is, or is part of.
  std::vector<std::size_t> list_indices = {};
};

struct TokenLogprob {
  Token token = 0;
  float logprob = 0;
};

enum class Finish { length, eos, stop, cancelled, error };

/// One step of progress. Its views and pointers hold until the engine next steps.
struct Event {
  RequestId request = 0;
  int sample = 0;

  /// New text: whole UTF-8 characters, and no part of a stop string. Often empty. If it is not, a
  /// zero byte follows it.
  std::string_view text = {};
  std::optional<Token> token = {};  ///< The new token, but never the end token that ends the text.

  /// Set on exactly one event of each sample: its last.
  std::optional<Finish> finish = {};
  const Error* error = nullptr;    ///< With `Finish::error`.
  const Scores* scores = nullptr;  ///< When a score request ends with `Finish::length`.

  std::uint64_t seed = 0;
  std::size_t prompt_tokens = 0;     ///< Of the prompt before any cut, less those healed.
  std::size_t truncated_tokens = 0;  ///< Prompt tokens that did not fit the context.
  std::size_t reused_tokens = 0;     ///< Prompt tokens that were already computed.
  /// Tokens that `heal` took off the prompt's end. The first new token spells them again, and its
  /// text leaves them out.
  std::size_t healed_tokens = 0;

  /// With `Request::logprobs`: from the model's own distribution, before any control.
  float logprob = 0;
  std::span<const TokenLogprob> top_logprobs = {};

  /// On the last event of a sample with `Request::choices`: which was drawn, and the natural log of
  /// each one's probability, before the temperature.
  std::optional<int> choice = {};
  std::span<const float> choice_logprobs = {};
};

}  // namespace gpt2
