#include "c/inputs.hpp"

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "c/boundary.hpp"

namespace gpt2::c {
namespace {

static_assert(GPT2_PRECISION_INT8 == int(Precision::int8) &&
              GPT2_PRECISION_F16 == int(Precision::f16) &&
              GPT2_PRECISION_F32 == int(Precision::f32) &&
              GPT2_PRECISION_AUTOMATIC == int(Precision::automatic));
static_assert(GPT2_DEVICE_CPU == int(Device::cpu) && GPT2_DEVICE_CUDA == int(Device::cuda) &&
              GPT2_DEVICE_AUTOMATIC == int(Device::automatic));
static_assert(GPT2_LOG_DEBUG == int(LogLevel::debug) && GPT2_LOG_INFO == int(LogLevel::info) &&
              GPT2_LOG_WARNING == int(LogLevel::warning));

// A field that is added later must not lie in what is padding today.
static_assert(sizeof(gpt2_options) == offsetof(gpt2_options, base) + sizeof(void*));
static_assert(sizeof(gpt2_request) == offsetof(gpt2_request, on_logits) + sizeof(void*));
static_assert(sizeof(gpt2_score_request) ==
              offsetof(gpt2_score_request, word_separator) + sizeof(void*));

constexpr std::int32_t unset = -1;
/// No struct will grow so far, so a larger size was never initialised.
constexpr std::size_t max_struct_size = 1024;

// Each takes a zeroed struct. A library that lacks a field accepts only 0 in it, so 0 must mean
// what that library does.

void set_defaults(gpt2_options& to) {
  const Options from;
  to.batch_size = from.batch_size;
  to.precision = int(from.precision);
  to.device = int(from.device);
  to.gpu = unset;
  to.draft = from.draft;
}

void set_defaults(gpt2_request& to) {
  const Request from;
  to.seed = GPT2_ANY_SEED;
  to.max_tokens = from.max_tokens;
  to.temperature = from.temperature;
  to.top_k = from.top_k;
  to.top_p = from.top_p;
  to.repetition_penalty = from.repetition_penalty;
  to.samples = from.samples;
  to.special_tokens = from.special_tokens;
  to.logprobs = unset;
}

void set_defaults(gpt2_score_request& to) { to.special_tokens = ScoreRequest().special_tokens; }

template <class Struct>
void write_defaults(Struct* theirs, std::size_t size) {
  if (theirs == nullptr) return;
  Struct ours;
  std::memset(&ours, 0, sizeof ours);
  ours.struct_size = size;
  set_defaults(ours);
  std::memset(theirs, 0, size);
  std::memcpy(theirs, &ours, std::min(size, sizeof ours));
}

template <class Struct>
Struct read_sized(const Struct* theirs, const char* name) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(required(theirs, name));
  std::size_t size = 0;
  std::memcpy(&size, bytes, sizeof size);
  if (size == 0 || size > max_struct_size || size % alignof(std::size_t) != 0) {
    refuse("struct_size",
           "is " + std::to_string(size) + "; start the struct with gpt2_init_" + name);
  }
  const std::size_t known = std::min(size, sizeof(Struct));
  if (std::any_of(bytes + known, bytes + size, [](unsigned char byte) { return byte != 0; })) {
    refuse(name, std::string("sets a field that libgpt2 ") + gpt2_version() +
                     " does not have; use the library that came with the header");
  }
  Struct ours;
  write_defaults(&ours, sizeof ours);
  std::memcpy(&ours, bytes, known);
  return ours;
}

template <class Enum>
Enum enum_of(std::int32_t value, Enum last, std::string_view name) {
  if (value < 0 || value > int(last)) {
    refuse(name, "is " + std::to_string(value) + ", but must be one of its constants, from 0 to " +
                     std::to_string(int(last)));
  }
  return static_cast<Enum>(value);
}

template <class T>
std::optional<T> unless(T none, T value) {
  return value == none ? std::nullopt : std::optional(value);
}

const char* text_of(const char* text) { return text != nullptr ? text : ""; }

std::vector<std::string> texts_of(const char* const* texts, std::size_t count,
                                  std::string_view name) {
  std::vector<std::string> copies;
  for (const char* text : array_of(texts, count, name)) {
    if (text == nullptr) refuse(name, "has NULL at index " + std::to_string(copies.size()));
    copies.emplace_back(text);
  }
  return copies;
}

std::vector<std::int32_t> numbers_of(const std::int32_t* numbers, std::size_t count,
                                     std::string_view name) {
  const std::span given = array_of(numbers, count, name);
  return {given.begin(), given.end()};
}

std::vector<TokenBias> biases_of(const gpt2_token_bias* biases, std::size_t count) {
  std::vector<TokenBias> copies;
  for (const auto [token, bias] : array_of(biases, count, "logit_bias")) {
    copies.push_back({token, bias});
  }
  return copies;
}

/// The engine turns the exception into the sample's error.
void throw_unless(std::int32_t succeeded) {
  if (succeeded == 0) throw std::exception();
}

}  // namespace

std::filesystem::path path_of(const char* utf8, std::string_view name) {
  const std::string_view text = required(utf8, name);
  return std::u8string(text.begin(), text.end());
}

std::vector<ModelFile> files_of(const gpt2_file* files, std::size_t count) {
  std::vector<ModelFile> copies;
  for (const gpt2_file& file : array_of(files, count, "files")) {
    ModelFile& copy = copies.emplace_back();
    copy.name = required(file.name, "gpt2_file.name");
    if ((file.bytes == nullptr) == (file.read == nullptr)) {
      refuse(copy.name, "needs either `bytes` or `read`, and not both");
    }
    if (file.read == nullptr) {
      copy.bytes = {static_cast<const std::byte*>(file.bytes), static_cast<std::size_t>(file.size)};
    } else {
      copy.size = file.size;
      copy.read = [file](std::uint64_t offset, std::span<std::byte> into) {
        return file.read(file.user_data, offset, into.data(), into.size()) != 0;
      };
    }
  }
  return copies;
}

Options options_of(const gpt2_options* given) {
  if (given == nullptr) return {};
  const gpt2_options from = read_sized(given, "options");
  Options options = {.memory = from.memory,
                     .batch_size = from.batch_size,
                     .context = from.context,
                     .threads = from.threads,
                     .precision = enum_of(from.precision, Precision::automatic, "precision"),
                     .device = enum_of(from.device, Device::automatic, "device"),
                     .gpu = unless(unset, from.gpu),
                     .cudnn = from.cudnn != 0,
                     .tokenizer = path_of(text_of(from.tokenizer)),
                     .base = path_of(text_of(from.base)),
                     .cache_tokens = from.cache_tokens,
                     .draft = from.draft != 0};
  if (from.on_log != nullptr) {
    options.on_log = [from](LogLevel level, std::string_view message) {
      from.on_log(from.user_data, int(level), std::string(message).c_str());
    };
  }
  if (from.on_progress != nullptr) {
    options.on_progress = [from](double done) {
      return from.on_progress(from.user_data, done) != 0;
    };
  }
  return options;
}

gpt2_request completed(const gpt2_request* given) { return read_sized(given, "request"); }
gpt2_score_request completed(const gpt2_score_request* given) {
  return read_sized(given, "score_request");
}

Request request_of(const gpt2_request& from) {
  Request request = {
      .prompt = text_of(from.prompt),
      .max_tokens = from.max_tokens,
      .seed = unless<std::uint64_t>(GPT2_ANY_SEED, from.seed),
      .stop = texts_of(from.stop, from.stop_count, "stop"),
      .temperature = from.temperature,
      .top_k = from.top_k,
      .top_p = from.top_p,
      .samples = from.samples,
      .keep = from.keep,
      .ignore_eos = from.ignore_eos != 0,
      .special_tokens = from.special_tokens != 0,
      .tokens = numbers_of(from.tokens, from.token_count, "tokens"),
      .min_p = from.min_p,
      .repetition_penalty = from.repetition_penalty,
      .no_repeat_ngram = from.no_repeat_ngram,
      .min_tokens = from.min_tokens,
      .logit_bias = biases_of(from.logit_bias, from.logit_bias_count),
      .ban = texts_of(from.ban, from.ban_count, "ban"),
      .end_at_sentence = from.end_at_sentence != 0,
      .heal = from.heal != 0,
      .distinct = from.distinct != 0,
      .logprobs = unless(unset, from.logprobs),
      .choices = texts_of(from.choices, from.choice_count, "choices"),
      .constraint = from.constraint != nullptr ? from.constraint->constraint : nullptr,
      .resume = numbers_of(from.resume, from.resume_count, "resume"),
      .first_sample = from.first_sample,
      .priority = from.priority,
      .end_at_word = from.end_at_word != 0};
  if (from.on_logits != nullptr) {
    request.on_logits = [call = from.on_logits, data = from.user_data](
                            std::span<const Token> in_view, std::span<float> logits) {
      throw_unless(call(data, in_view.data(), in_view.size(), logits.data(), logits.size()));
    };
  }
  return request;
}

ScoreRequest request_of(const gpt2_score_request& from) {
  ScoreRequest request = {
      .text = text_of(from.text),
      .tokens = numbers_of(from.tokens, from.token_count, "tokens"),
      .bos = from.bos != 0,
      .special_tokens = from.special_tokens != 0,
      .context = text_of(from.context),
      .stride = from.stride,
      .words = from.words != 0,
      .word_boundary_correction = from.word_boundary_correction != 0,
      .priority = from.priority,
      .entropy = from.entropy != 0,
      .hidden_layers = numbers_of(from.hidden_layers, from.hidden_layer_count, "hidden_layers"),
      .logprobs = from.skip_logprobs == 0,
      .split_punctuation = from.split_punctuation != 0,
      .word_list = texts_of(from.word_list, from.word_list_count, "word_list")};
  if (from.word_separator != nullptr) request.word_separator = from.word_separator;
  if (from.on_logits != nullptr) {
    request.on_logits = [call = from.on_logits, data = from.user_data](
                            std::size_t position, std::span<const float> logits) {
      throw_unless(call(data, position, logits.data(), logits.size()));
    };
  }
  return request;
}

}  // namespace gpt2::c

void gpt2_init_options(gpt2_options* options, size_t struct_size) {
  gpt2::c::write_defaults(options, struct_size);
}

void gpt2_init_request(gpt2_request* request, size_t struct_size) {
  gpt2::c::write_defaults(request, struct_size);
}

void gpt2_init_score_request(gpt2_score_request* request, size_t struct_size) {
  gpt2::c::write_defaults(request, struct_size);
}
