// The engine's calls, for libgpt2.js. Each instance of the WebAssembly module holds one engine, so
// that closing it gives all of its memory back. Each call returns `{value}` or `{error}`.
#include <emscripten/bind.h>
#include <emscripten/emscripten.h>
#include <emscripten/proxying.h>
#include <emscripten/threading.h>

#include <array>
#include <chrono>
#include <ctime>
#include <stdexcept>

#include "values.hpp"

namespace gpt2::web {
namespace {

Engine engine;

constexpr std::array precisions = {"int8", "f16", "f32"};
constexpr std::array log_levels = {"debug", "info", "warning"};
constexpr std::array finishes = {"length", "eos", "stop", "cancelled", "error"};
constexpr std::array error_codes = {"invalid_input", "bad_model",     "out_of_memory",
                                    "device",        "cancelled",     "busy",
                                    "internal",      "no_vocabulary", "no_base"};

template <class Names, class Enum>
val name_in(const Names& names, Enum value) {
  return val(names.at(static_cast<std::size_t>(value)));
}

// From JavaScript

Precision precision_of(const val& name) {
  if (name.isUndefined()) return Precision::automatic;
  for (const Precision precision : {Precision::int8, Precision::f16, Precision::f32}) {
    if (name.strictlyEquals(name_in(precisions, precision))) return precision;
  }
  refuse("precision", "must be int8, f16 or f32");
}

Options options_of(const val& from) {
  Options to;
  Fields fields(from);
  fields("memory", to.memory)("batchSize", to.batch_size)("context", to.context);
  fields("threads", to.threads)("cacheTokens", to.cache_tokens)("draft", to.draft);
  to.precision = precision_of(fields.take("precision"));
  to.on_log = [call = fields.take("onLog")](LogLevel level, std::string_view message) {
    call(name_in(log_levels, level), text_of(message));
  };
  to.on_progress = [call = fields.take("onProgress")](double done) { return call(done).isTrue(); };
  fields.refuse_others("the options");
  return to;
}

/// Only the thread that made the instance can reach its JavaScript.
ModelFile file_of(const val& from) {
  ModelFile to{.size = static_cast<std::uint64_t>(from["size"].as<double>())};
  read(from["name"], "name", to.name);
  to.read = [&from](std::uint64_t offset, std::span<std::byte> into) {
    bool done = false;
    const auto call = [&] {
      const std::span bytes(reinterpret_cast<std::uint8_t*>(into.data()), into.size());
      done = from.call<bool>("read", static_cast<double>(offset), view_of(bytes));
    };
    if (emscripten_is_main_runtime_thread() != 0) {
      call();
    } else {
      static emscripten::ProxyingQueue queue;
      queue.proxySync(emscripten_main_runtime_thread_id(), call);
    }
    return done;
  };
  return to;
}

/// A callback of libgpt2.js returns false if the host's has thrown.
void require(const val& succeeded) {
  if (!succeeded.isTrue()) throw std::runtime_error("`onLogits` threw");
}

Request request_of(const val& from) {
  Request to;
  Fields fields(from);
  fields("prompt", to.prompt)("tokens", to.tokens)("specialTokens", to.special_tokens);
  fields("maxTokens", to.max_tokens)("minTokens", to.min_tokens)("keep", to.keep);
  fields("seed", to.seed)("temperature", to.temperature);
  fields("topK", to.top_k)("topP", to.top_p)("minP", to.min_p);
  fields("repetitionPenalty", to.repetition_penalty)("noRepeatNgram", to.no_repeat_ngram);
  fields("logitBias", to.logit_bias)("ban", to.ban)("choices", to.choices);
  fields("stop", to.stop)("ignoreEos", to.ignore_eos);
  fields("endAtWord", to.end_at_word)("endAtSentence", to.end_at_sentence);
  fields("samples", to.samples)("firstSample", to.first_sample)("distinct", to.distinct);
  fields("heal", to.heal)("logprobs", to.logprobs)("resume", to.resume)("priority", to.priority);
  if (const val call = fields.take("onLogits"); !call.isUndefined()) {
    to.on_logits = [call](std::span<const Token> in_view, std::span<float> logits) {
      require(call(view_of(in_view), view_of(logits)));
    };
  }
  for (const char* name : {"regex", "jsonSchema", "grammar", "constraint"}) {
    if (from[name].isUndefined()) continue;
    refuse(name, "takes grammars, which the web build leaves out; use `choices` or `onLogits`");
  }
  fields.refuse_others("a request");
  return to;
}

ScoreRequest score_request_of(const val& from) {
  ScoreRequest to;
  Fields fields(from);
  fields("text", to.text)("tokens", to.tokens)("context", to.context)("bos", to.bos);
  fields("specialTokens", to.special_tokens)("stride", to.stride)("priority", to.priority);
  fields("words", to.words)("splitPunctuation", to.split_punctuation);
  fields("wordBoundaryCorrection", to.word_boundary_correction);
  fields("entropy", to.entropy)("hiddenLayers", to.hidden_layers);
  if (const val call = fields.take("onLogits"); !call.isUndefined()) {
    to.on_logits = [call](std::size_t position, std::span<const float> logits) {
      require(call(position, view_of(logits)));
    };
  }
  fields.refuse_others("a score request");
  return to;
}

// To JavaScript

val to_js(const Error& error) {
  return Object()
      .with("code", name_in(error_codes, error.code))
      .with("message", text_of(error.message))
      .result;
}

val to_js(const Plan& plan) {
  Object model;
  model.with("layers", plan.model.layers).with("heads", plan.model.heads);
  model.with("width", plan.model.width).with("innerWidth", plan.model.inner_width);
  model.with("vocabulary", plan.model.vocabulary).with("positions", plan.model.positions);
  Object to;
  to.with("totalBytes", plan.total_bytes).with("weightsBytes", plan.weights_bytes);
  to.with("kvBytes", plan.kv_bytes).with("scratchBytes", plan.scratch_bytes);
  to.with("otherBytes", plan.other_bytes).with("minimumBytes", plan.minimum_bytes);
  to.with("batchSize", plan.batch_size).with("context", plan.context).with("threads", plan.threads);
  to.with("precision", name_in(precisions, plan.precision));
  to.with("cacheTokens", plan.cache_tokens).with("draft", val(plan.draft));
  return to.with("model", model.result).result;
}

/// libgpt2.js turns the bytes and their offsets into strings.
val to_js(const Scores& scores) {
  const auto word_to_js = [](const Word& word) {
    Object to;
    to.with("offset", word.offset).with("size", word.size).with("firstToken", word.first_token);
    return to.with("tokens", word.tokens).with("surprisalBits", word.surprisal_bits).result;
  };
  Object to;
  to.with("tokens", copy_of(scores.tokens)).with("logprobs", copy_of(scores.logprobs));
  to.with("ranks", copy_of(scores.ranks)).with("entropies", copy_of(scores.entropies));
  to.with("logprob", scores.logprob).with("scored", scores.scored);
  to.with("perplexity", scores.perplexity).with("greedy", val(scores.greedy));
  to.with("bytes", bytes_of(scores.text)).with("offsets", copy_of(scores.offsets));
  to.with("words", array_of(scores.words, word_to_js));
  return to.with("hidden", array_of(scores.hidden, copy_of<std::vector<float>>)).result;
}

val to_js(const Event& event) {
  const auto candidate_to_js = [](const TokenLogprob& candidate) {
    return Object().with("token", candidate.token).with("logprob", candidate.logprob).result;
  };
  Object to;
  to.with("request", event.request).with("sample", event.sample).with("text", text_of(event.text));
  to.with("seed", event.seed >> 53U == 0 ? val(double(event.seed)) : val(event.seed));
  to.with("promptTokens", event.prompt_tokens).with("truncatedTokens", event.truncated_tokens);
  to.with("reusedTokens", event.reused_tokens).with("healedTokens", event.healed_tokens);
  to.with("logprob", event.logprob)
      .with("topLogprobs", array_of(event.top_logprobs, candidate_to_js));
  if (event.token) to.with("token", *event.token);
  if (event.finish) to.with("finish", name_in(finishes, *event.finish));
  if (event.error != nullptr) to.with("error", to_js(*event.error));
  if (event.scores != nullptr) to.with("scores", to_js(*event.scores));
  if (event.choice)
    to.with("choice", *event.choice).with("choiceLogprobs", copy_of(event.choice_logprobs));
  return to.result;
}

// The calls

template <class Value>
Value value_of(Result<Value> result) {
  if (!result) throw Error(result.error());
  return *std::move(result);
}

val check(const val& file, const val& options) {
  const Plan planned = value_of(plan(std::array{file_of(file)}, options_of(options)));
  if (!planned.fits) throw Error{ErrorCode::out_of_memory, planned.refusal};
  return val::undefined();
}

val open(const val& file, const val& options) {
  engine = value_of(Engine::open(std::array{file_of(file)}, options_of(options)));
  return to_js(engine.plan());
}

val submit(const val& request) { return val(double(value_of(engine.submit(request_of(request))))); }

val submit_score(const val& request) {
  return val(double(value_of(engine.submit_score(score_request_of(request)))));
}

val step(double milliseconds) {
  const std::chrono::nanoseconds time(std::llround(std::min(milliseconds, 1e9) * 1e6));
  return array_of(engine.step(time), [](const Event& event) { return to_js(event); });
}

val cancel(double request) {
  engine.cancel(static_cast<RequestId>(request));
  return val::undefined();
}

val encode(const val& from, const val& options) {
  std::string text;
  read(from, "text", text);
  EncodeOptions settings;
  Fields(options)("specialTokens", settings.special_tokens).refuse_others("the options");
  return copy_of(value_of(engine.tokenizer().encode(text, settings)));
}

val decode(const val& from) {
  std::vector<Token> tokens;
  read(from, "tokens", tokens);
  return text_of(value_of(engine.tokenizer().decode(tokens)));
}

val close() {
  engine = {};
  return val::undefined();
}

template <auto Call, class... Arguments>
val answer(Arguments... arguments) try {
  return Object().with("value", Call(arguments...)).result;
} catch (const Error& error) {
  return Object().with("error", to_js(error)).result;
} catch (const std::exception&) {
  // Nothing else is thrown here but by an allocation that is too large.
  return Object()
      .with("error", to_js({ErrorCode::out_of_memory, "the request does not fit the memory"}))
      .result;
}

EMSCRIPTEN_BINDINGS(gpt2) {
  emscripten::function("check", answer<check, val, val>);
  emscripten::function("open", answer<open, val, val>);
  emscripten::function("submit", answer<submit, val>);
  emscripten::function("submitScore", answer<submit_score, val>);
  emscripten::function("step", answer<step, double>);
  emscripten::function("cancel", answer<cancel, double>);
  emscripten::function("tokenize", answer<encode, val, val>);
  emscripten::function("detokenize", answer<decode, val>);
  emscripten::function("close", answer<close>);
}

}  // namespace
}  // namespace gpt2::web

/// Takes the place of Emscripten's, which makes two BigInts at each call. Threads read the clock
/// all the time as they wait, and that garbage would keep their collectors busy.
extern "C" int clock_gettime(clockid_t /*clock*/, timespec* time) {
  const auto nanoseconds = static_cast<std::int64_t>(emscripten_get_now() * 1e6);
  *time = {nanoseconds / std::nano::den, static_cast<long>(nanoseconds % std::nano::den)};
  return 0;
}
