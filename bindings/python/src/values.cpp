#include "values.hpp"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

namespace gpt2::python {
namespace {

// Each list is in the order of its enum.
constexpr std::array precision_names = {"int8", "f16", "f32"};
constexpr std::array device_names = {"cpu", "cuda", "auto"};
constexpr std::array finish_names = {"length", "eos", "stop", "cancelled", "error"};
constexpr std::array code_names = {"invalid_input", "bad_model",     "out_of_memory",
                                   "device",        "cancelled",     "busy",
                                   "internal",      "no_vocabulary", "no_base"};

template <class T>
constexpr const char* description() {
  if constexpr (std::is_same_v<T, bool>) return "True or False";
  if constexpr (std::is_same_v<T, int>) return "an integer of 32 bits";
  if constexpr (std::is_same_v<T, std::uint64_t>) return "an integer from 0 to 2**64 - 1";
  if constexpr (std::is_same_v<T, float>) return "a number";
  if constexpr (std::is_same_v<T, std::string>) return "a string without lone surrogates";
  if constexpr (std::is_same_v<T, std::filesystem::path>) return "a path";
  if constexpr (std::is_same_v<T, std::vector<int>>) return "a list of integers";
  if constexpr (std::is_same_v<T, std::vector<std::string>>) return "a list of strings";
  if constexpr (std::is_same_v<T, CompiledGrammar>) return "a compiled grammar";
  return "a dictionary from tokens to numbers";
}

/// Reads a dictionary into a struct. None leaves a field at its default.
class FieldReader {
 public:
  explicit FieldReader(const nb::dict& fields) { unread_.update(fields); }

  template <class T>
  bool operator()(const char* name, T& into) {
    known_ += (known_.empty() ? "" : ", ") + std::string(name);
    if (!unread_.contains(name)) return false;
    const nb::object value = unread_.attr("pop")(name);
    if (value.is_none()) return false;
    if (nb::try_cast(value, into)) return true;
    if constexpr (std::is_same_v<T, std::vector<std::string>>) refuse_entry(name, value);
    refuse(nb::str("`{}` must be {}, not {!r:.60}").format(name, description<T>(), value));
  }

  template <class T>
  bool operator()(const char* name, std::optional<T>& into) {
    T value{};
    if ((*this)(name, value)) into = value;
    return into.has_value();
  }

  template <class Enum, std::size_t count>
  void operator()(const char* name, Enum& into, const std::array<const char*, count>& words) {
    std::string word;
    if (!(*this)(name, word)) return;
    const auto found = std::ranges::find(words, word);
    if (found == words.end()) {
      std::string message = std::string("`") + name + "` is '" + word + "'; choose one of";
      for (const char* choice : words) message += std::string(" '") + choice + "'";
      throw_exception(exception_for({ErrorCode::invalid_input, message}));
    }
    into = static_cast<Enum>(found - words.begin());
  }

  void finish() const {
    if (unread_.empty()) return;
    refuse(nb::str("there is no argument {!r}; the library takes {}")
               .format(unread_.keys()[0], known_));
  }

 private:
  [[noreturn]] static void refuse(const nb::str& message) {
    throw_exception(nb::handle(PyExc_TypeError)(message));
  }

  /// pandas reads a word such as "null" as NaN, and it may be one of thousands.
  static void refuse_entry(const char* name, nb::handle list) {
    for (std::size_t index = 0; index < nb::len(list); ++index) {
      if (std::string text; nb::try_cast(list[index], text)) continue;
      refuse(nb::str("`{}[{}]` must be {}, not {!r:.60}")
                 .format(name, index, description<std::string>(), list[index]));
    }
  }

  nb::dict unread_;
  std::string known_;
};

}  // namespace

nb::object exception_for(const Error& error) {
  const nb::object make = nb::module_::import_("libgpt2._errors").attr("error_for");
  const char* code = code_names.at(static_cast<std::size_t>(error.code));
  return call_python(make, nb::make_tuple(code, text_of(error.message)));
}

void throw_exception(nb::handle exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  throw nb::python_error();
}

nb::object text_of(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.empty() ? "" : text.data(),
                                           static_cast<Py_ssize_t>(text.size()), "replace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

nb::object name_for(Precision precision) {
  return nb::str(precision_names.at(static_cast<std::size_t>(precision)));
}

nb::dict fields_of(const Plan& plan) {
  nb::dict model;
  model["layers"] = plan.model.layers;
  model["heads"] = plan.model.heads;
  model["width"] = plan.model.width;
  model["inner_width"] = plan.model.inner_width;
  model["vocabulary"] = plan.model.vocabulary;
  model["positions"] = plan.model.positions;

  nb::dict fields;
  fields["fits"] = plan.fits;
  fields["refusal"] = text_of(plan.refusal);
  fields["total_bytes"] = plan.total_bytes;
  fields["weights_bytes"] = plan.weights_bytes;
  fields["kv_bytes"] = plan.kv_bytes;
  fields["scratch_bytes"] = plan.scratch_bytes;
  fields["other_bytes"] = plan.other_bytes;
  fields["minimum_bytes"] = plan.minimum_bytes;
  fields["free_bytes"] = plan.free_bytes;
  fields["host_bytes"] = plan.host_bytes;
  fields["driver_bytes"] = plan.driver_bytes;
  fields["queue_bytes"] = plan.queue_bytes;
  fields["batch_size"] = plan.batch_size;
  fields["context"] = plan.context;
  fields["threads"] = plan.threads;
  fields["cache_tokens"] = plan.cache_tokens;
  fields["draft"] = plan.draft;
  fields["device"] = text_of(plan.device);
  fields["precision"] = name_for(plan.precision);
  fields["model"] = model;
  return fields;
}

nb::dict fields_of(Scores scores) {
  nb::list words;
  for (const Word& word : scores.words) {
    words.append(
        nb::make_tuple(word.offset, word.size, word.first_token, word.tokens, word.surprisal_bits));
  }
  nb::list hidden;
  for (std::vector<float>& layer : scores.hidden) hidden.append(array_of(std::move(layer)));
  // NumPy turns a difference of unsigned numbers into a float.
  std::vector<std::int64_t> offsets(scores.offsets.begin(), scores.offsets.end());

  nb::dict fields;
  fields["tokens"] = array_of(std::move(scores.tokens));
  fields["logprobs"] = array_of(std::move(scores.logprobs));
  fields["ranks"] = array_of(std::move(scores.ranks));
  fields["logprob"] = scores.logprob;
  fields["scored"] = scores.scored;
  fields["perplexity"] = scores.perplexity;
  fields["greedy"] = scores.greedy;
  fields["text"] = nb::bytes(scores.text.data(), scores.text.size());
  fields["offsets"] = array_of(std::move(offsets));
  fields["words"] = words;
  fields["entropies"] = array_of(std::move(scores.entropies));
  fields["hidden"] = hidden;
  fields["list_indices"] = scores.list_indices;
  return fields;
}

nb::dict fields_of(KeptEvent kept) {
  const Event& event = kept.event;
  nb::dict fields;
  fields["sample"] = event.sample;
  fields["text"] = text_of(kept.text);
  fields["token"] = event.token;
  if (event.finish) fields["finish"] = finish_names.at(static_cast<std::size_t>(*event.finish));
  fields["seed"] = event.seed;
  fields["prompt_tokens"] = event.prompt_tokens;
  fields["truncated_tokens"] = event.truncated_tokens;
  fields["reused_tokens"] = event.reused_tokens;
  fields["healed_tokens"] = event.healed_tokens;
  if (kept.has_logprobs) {
    nb::list top;
    for (const auto& [token, logprob] : kept.top_logprobs) {
      top.append(nb::make_tuple(token, logprob));
    }
    fields["logprob"] = event.logprob;
    fields["top_logprobs"] = top;
  }
  if (event.choice) {
    fields["choice"] = *event.choice;
    fields["choice_logprobs"] = array_of(std::move(kept.choice_logprobs));
  }
  return fields;
}

Options options_from(const nb::dict& fields) {
  Options options;
  FieldReader read(fields);
  read("memory", options.memory);
  read("batch_size", options.batch_size);
  read("context", options.context);
  read("threads", options.threads);
  read("precision", options.precision, precision_names);
  read("device", options.device, device_names);
  read("gpu", options.gpu);
  read("cudnn", options.cudnn);
  read("tokenizer", options.tokenizer);
  read("base", options.base);
  read("cache_tokens", options.cache_tokens);
  read("draft", options.draft);
  read.finish();
  return options;
}

Request request_from(const nb::dict& fields) {
  Request request;
  FieldReader read(fields);
  read("prompt", request.prompt);
  read("tokens", request.tokens);
  read("max_tokens", request.max_tokens);
  read("min_tokens", request.min_tokens);
  read("seed", request.seed);
  read("stop", request.stop);
  read("temperature", request.temperature);
  read("top_k", request.top_k);
  read("top_p", request.top_p);
  read("min_p", request.min_p);
  read("samples", request.samples);
  read("first_sample", request.first_sample);
  read("keep", request.keep);
  read("ignore_eos", request.ignore_eos);
  read("special_tokens", request.special_tokens);
  read("repetition_penalty", request.repetition_penalty);
  read("no_repeat_ngram", request.no_repeat_ngram);
  read("ban", request.ban);
  read("end_at_sentence", request.end_at_sentence);
  read("end_at_word", request.end_at_word);
  read("heal", request.heal);
  read("distinct", request.distinct);
  read("logprobs", request.logprobs);
  read("choices", request.choices);
  read("resume", request.resume);
  read("priority", request.priority);

  std::vector<std::pair<Token, float>> biases;
  read("logit_bias", biases);
  for (const auto& [token, bias] : biases) request.logit_bias.push_back({token, bias});
  CompiledGrammar grammar;
  read("constraint", grammar);
  request.constraint = grammar.constraint;
  read.finish();
  return request;
}

ScoreRequest score_request_from(const nb::dict& fields) {
  ScoreRequest request;
  FieldReader read(fields);
  read("text", request.text);
  read("tokens", request.tokens);
  read("word_list", request.word_list);
  read("word_separator", request.word_separator);
  read("context", request.context);
  read("bos", request.bos);
  read("special_tokens", request.special_tokens);
  read("stride", request.stride);
  read("words", request.words);
  read("word_boundary_correction", request.word_boundary_correction);
  read("split_punctuation", request.split_punctuation);
  read("entropy", request.entropy);
  read("hidden_layers", request.hidden_layers);
  read("logprobs", request.logprobs);
  read("priority", request.priority);
  read.finish();
  return request;
}

}  // namespace gpt2::python
