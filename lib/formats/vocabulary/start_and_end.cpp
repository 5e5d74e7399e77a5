// What the model's configs say about its texts: their start and end tokens, and rules for
// generating.
#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "base/failure.hpp"
#include "formats/config.hpp"
#include "formats/encodings/json.hpp"
#include "formats/vocabulary/tokenizer_files.hpp"

namespace gpt2::formats {
namespace {

/// transformers writes this id into every config whose author gave none, whatever the vocabulary.
constexpr Token default_end = 50256;
constexpr std::string_view default_end_text = "<|endoftext|>";

// The next three tables know a key of generation_config.json by how it starts.

/// These cannot change a text: they are about speed, what a call returns, or the file's origin.
constexpr std::string_view inert_generation_keys =
    "_ transformers_version use_cache cache_ max_cache_len output_ return_ compile_ "
    "disable_compile low_memory prefill_ continuous_batching assistant_ num_assistant_ "
    "is_assistant target_lookbehind prompt_lookup_ speculation_type attn_implementation dtype "
    "torch_dtype trust_remote_code ";
/// Defaults for sampling or searching. A request has its own.
constexpr std::string_view sampling_keys =
    "do_sample temperature top_ min_ max_ typical_p epsilon_cutoff eta_cutoff "
    "repetition_penalty no_repeat_ngram_size num_beam num_return_sequences early_stopping "
    "length_penalty exponential_decay_length_penalty diversity_penalty penalty_alpha encoder_ "
    "renormalize_logits remove_invalid_values ";
/// Rules that change every text, each with the field of a request that does the same.
constexpr auto generation_rules = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{"suppress_tokens", "`logit_bias`"},
     {"begin_suppress_tokens", "`on_logits`, or `min_tokens` for an end token"},
     {"bad_words_ids", "`ban` or `logit_bias`"},
     {"sequence_bias", "`logit_bias`, or `on_logits` for several tokens in a row"},
     {"stop_strings", "`stop`"},
     {"token_healing", "`heal`"},
     {"forced_bos_token_id", "a `prompt` that ends with that token"},
     {"forced_eos_token_id", "`max_tokens`"},
     {"forced_", "`on_logits`"},
     {"force_words_ids", "`constraint`"}});

/// Empty if the key is none of `generation_rules`.
std::string_view field_for_rule(std::string_view key) {
  for (const auto& [start, field] : generation_rules) {
    if (key.starts_with(start)) return field;
  }
  return {};
}

/// transformers' defaults are null, empty or false, and 1 for `guidance_scale`.
bool asks_for_nothing(json::Path path, const json::Value& value) {
  const bool is_one = value == json::Value(1.0) || value == json::Value(std::int64_t{1});
  return std::holds_alternative<std::nullptr_t>(value) ||
         (path.size() == 1 && value == json::Value(false)) ||
         (path[0].key == "guidance_scale" && is_one);
}

/// Each of `starts` has a space after it.
bool starts_with_any(std::string_view key, std::string_view starts) {
  for (std::size_t end = 0; !starts.empty(); starts.remove_prefix(end + 1)) {
    end = starts.find(' ');
    if (key.starts_with(starts.substr(0, end))) return true;
  }
  return false;
}

bool is_inert_for_generation(std::string_view key) {
  return starts_with_any(key, inert_generation_keys) || key.ends_with("_token_id") ||
         is_record(key);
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
    std::string suggestions;
    json::walk(*file, [&](json::Path path, const json::Value& value) {
      if (path.empty() || asks_for_nothing(path, value)) return;
      const std::string& key = path[0].key;
      const auto* number = std::get_if<std::int64_t>(&value);
      const bool is_rule = !field_for_rule(key).empty();
      if (key == "bos_token_id" || key == "eos_token_id") {
        std::vector<ConfiguredToken>& list = key == "bos_token_id" ? starts_ : ends_;
        if (number == nullptr || path.size() > 2 || list.size() == text::max_end_tokens) {
          fail(ErrorCode::bad_model,
               "{} sets {} to {}, but it must be a token's id, or a list of at most {}",
               file->name(), key, json::describe(value), text::max_end_tokens / 2);
        }
        list.push_back({*number, name});
      } else if (name == "config.json" && !is_rule) {
        if (key == "vocab_size" && number != nullptr && !rows_) rows_ = *number;
      } else if (starts_with_any(key, sampling_keys) && !is_rule) {
        if (path.size() > 1 && path[1].index > 0) return;
        if (suggestions.size() > 400) return;
        suggestions += fmt::format("{}{}", suggestions.empty() ? "" : ", ", key.substr(0, 40));
        if (path.size() == 1) suggestions += " = " + json::describe(value);
      } else if (is_rule || !is_inert_for_generation(key)) {
        refuse_generating(*file, key);
      }
    });
    if (suggestions.empty()) return;
    note(LogLevel::info,
         fmt::format("{} suggests {}; a request uses its own settings", file->name(), suggestions));
  }

  text::Language settle(text::Language own) {
    language_ = std::move(own);
    language_.generation_refusal = refusal_;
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
      // GPT-2's tokenizer class names <|endoftext|> by default, so the author's ids outrank that
      // too.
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
  void refuse_generating(const Source& file, std::string_view key) {
    if (!refusal_.empty()) return;
    const std::string_view field = field_for_rule(key);
    refusal_ = fmt::format(
        "{} sets {}, which libgpt2 does not apply; remove it from that file{}{}", file.name(),
        json::describe(key),
        field.empty() ? " if the model's texts do not depend on it" : ", and give each request ",
        field);
  }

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
  std::string refusal_;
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
