// What the model's configs say about its texts: their start and end tokens, and rules for
// generating.
#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"

namespace gpt2::formats {
namespace {

/// transformers writes this id into every config whose author gave none, whatever the vocabulary.
constexpr Token default_end = 50256;
constexpr std::string_view default_end_text = "<|endoftext|>";

/// Keys of generation_config.json that are about speed, output or provenance, by how they start.
constexpr auto inert_generation_keys = std::to_array<std::string_view>(
    {"_", "transformers_version", "pad_token_id", "use_cache", "cache_", "max_cache_len", "output_",
     "return_", "compile_", "disable_compile", "low_memory", "prefill_", "continuous_batching",
     "assistant_", "num_assistant_", "is_assistant", "target_lookbehind",
     "decoder_start_token_id"});
/// Those that are defaults for a search, where a request has settings of its own.
constexpr auto sampling_keys = std::to_array<std::string_view>(
    {"do_sample", "temperature", "top_", "min_", "max_", "typical_p", "epsilon_cutoff",
     "eta_cutoff", "repetition_penalty", "no_repeat_ngram_size", "num_beam", "num_return_sequences",
     "early_stopping", "length_penalty", "diversity_penalty", "penalty_alpha", "encoder_",
     "renormalize_logits", "remove_invalid_values"});

bool starts_with_any(std::string_view key, std::span<const std::string_view> starts) {
  return std::ranges::any_of(starts,
                             [&](std::string_view start) { return key.starts_with(start); });
}

struct ConfiguredToken {
  std::int64_t id;
  std::string_view file;
};

class StartAndEnd {
 public:
  explicit StartAndEnd(std::optional<int> rows) : rows_(rows) {}

  void read(const Folder& model, std::string_view name) {
    const auto file = model.find(name);
    if (!file) return;
    std::string sampling;
    std::string rules;
    json::walk(*file, [&](json::Path path, const json::Value& value) {
      if (path.empty() || std::holds_alternative<std::nullptr_t>(value)) return;
      const std::string& key = path[0].key;
      const auto* number = std::get_if<std::int64_t>(&value);
      if (key == "bos_token_id" || key == "eos_token_id") {
        std::vector<ConfiguredToken>& list = key == "bos_token_id" ? starts_ : ends_;
        if (number == nullptr || path.size() > 2 || list.size() == text::max_end_tokens) {
          fail(ErrorCode::bad_model,
               "{} sets {} to {}, but it must be a token's id, or a list of at most {}",
               file->name(), key, json::describe(value), text::max_end_tokens / 2);
        }
        list.push_back({*number, name});
      } else if (name == "config.json") {
        if (key == "vocab_size" && number != nullptr && !rows_) rows_ = *number;
      } else if (!starts_with_any(key, inert_generation_keys) && value != json::Value(false) &&
                 std::ranges::all_of(path.subspan(1),
                                     [](const json::Step& step) { return step.index == 0; })) {
        std::string& list = starts_with_any(key, sampling_keys) ? sampling : rules;
        if (list.size() < 400)
          list += fmt::format("{}{}", list.empty() ? "" : ", ", key.substr(0, 40));
        if (path.size() == 1 && list.size() < 400) list += " = " + json::describe(value);
      }
    });
    if (!sampling.empty()) {
      note(LogLevel::info,
           fmt::format("{} suggests {}; a request uses its own settings", file->name(), sampling));
    }
    if (!rules.empty()) {
      note(LogLevel::warning,
           fmt::format("{} sets {}, which libgpt2 does not apply; to rule out tokens or to end a "
                       "text, give a request `logit_bias`, `ban` or `stop`",
                       file->name(), rules));
    }
  }

  text::Language settle(text::Language own) {
    language_ = std::move(own);
    std::optional<Token>& start = language_.start_token;
    std::vector<Token>& ends = language_.end_tokens;
    if (start && !has_row(*start)) start.reset();
    std::erase_if(ends, [&](Token token) { return !has_row(token); });
    const std::optional<Token> own_start = start;
    const std::vector<Token> own_ends = ends;
    const std::vector<Token> starts = usable(starts_, "bos_token_id");
    const std::vector<Token> configured_ends = usable(ends_, "eos_token_id");

    // An id that the author chose outranks the tokenizer's, which outranks the default id.
    const auto is_chosen = [](Token token) { return token != default_end; };
    if (const auto chosen = std::ranges::find_if(starts, is_chosen); chosen != starts.end()) {
      start = *chosen;
    } else if (!start && !(starts.empty() && own_ends.empty())) {
      start = starts.empty() ? own_ends[0] : starts[0];
    }
    ends = configured_ends;
    for (const Token token : own_ends) {
      // Likewise the tokenizer's class supplies its default text, whatever the author chose.
      const bool overruled = language_.codec->bytes(token) == default_end_text &&
                             std::ranges::any_of(configured_ends, is_chosen);
      if (!overruled && !language_.is_end(token) && ends.size() < text::max_end_tokens)
        ends.push_back(token);
    }

    const bool agree = (!own_start || start == own_start) &&
                       (starts.empty() || start == starts[0]) &&
                       (own_ends.empty() || ends == own_ends);
    std::string ending;
    for (const Token token : ends) ending += (ending.empty() ? "" : " or ") + shown(token);
    note(agree ? LogLevel::debug : LogLevel::info,
         fmt::format("by the tokenizer and the model's config together, a text starts with {} and "
                     "ends at {}",
                     start ? shown(*start) : "no token", ending.empty() ? "no token" : ending));
    language_.notes.insert(language_.notes.end(), notes_.begin(), notes_.end());
    return std::move(language_);
  }

 private:
  bool has_row(std::int64_t id) const {
    return id >= 0 && id < language_.codec->size() && (!rows_ || id < *rows_);
  }

  /// Whether the default id was left in a config although this vocabulary uses it otherwise.
  bool is_default_stale() const {
    const std::string_view text = language_.codec->bytes(default_end);
    if (text == default_end_text || language_.start_token == default_end ||
        language_.is_end(default_end)) {
      return false;
    }
    return !language_.end_tokens.empty() || !text.starts_with('<') || !text.ends_with('>');
  }

  std::vector<Token> usable(const std::vector<ConfiguredToken>& configured, std::string_view key) {
    std::vector<Token> tokens;
    bool told = false;
    for (const auto& [id, file] : configured) {
      if (has_row(id) && (id != default_end || !is_default_stale())) {
        if (std::ranges::count(tokens, id) == 0) tokens.push_back(static_cast<Token>(id));
      } else if (!std::exchange(told, true)) {
        note(LogLevel::info,
             has_row(id)
                 ? fmt::format("{} has GPT-2's default {}, which is {} in this vocabulary; using "
                               "the tokenizer's instead",
                               file, key, shown(default_end))
                 : fmt::format(
                       "{} sets {} to {}, a token that this model does not have; leaving it out",
                       file, key, id));
      }
    }
    return tokens;
  }

  std::string shown(Token token) const {
    return fmt::format("{} ({})", json::describe(language_.codec->bytes(token)), token);
  }

  void note(LogLevel level, std::string text) { notes_.push_back({level, std::move(text)}); }

  text::Language language_;
  std::vector<text::Note> notes_;
  std::optional<std::int64_t> rows_;
  std::vector<ConfiguredToken> starts_;
  std::vector<ConfiguredToken> ends_;
};

}  // namespace

text::Language settle_language(const TokenizerFiles& tokenizer, const Folder& model,
                               std::optional<int> rows) {
  StartAndEnd tokens(rows);
  tokens.read(model, "generation_config.json");
  tokens.read(model, "config.json");
  return tokens.settle(tokenizer.read());
}

}  // namespace gpt2::formats
