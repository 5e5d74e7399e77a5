#include "formats/vocabulary/pipeline.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "base/failure.hpp"
#include "text/codec.hpp"
#include "text/normalizer.hpp"

namespace gpt2::formats {
namespace {

using text::Recipe;
using text::Split;
using Rewrite = text::Normalization::Kind;

/// About fifty times what a real file has.
constexpr std::size_t max_settings_bytes = 256 << 10;

constexpr auto plain_normalizers =
    std::to_array<std::pair<std::string_view, Rewrite>>({{"NFC", Rewrite::nfc},
                                                         {"NFD", Rewrite::nfd},
                                                         {"NFKC", Rewrite::nfkc},
                                                         {"NFKD", Rewrite::nfkd},
                                                         {"Lowercase", Rewrite::lowercase},
                                                         {"StripAccents", Rewrite::strip_marks},
                                                         {"Nmt", Rewrite::clean_nmt}});

bool is_any_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

class PipelineReader {
 public:
  explicit PipelineReader(JsonSettings& settings) : settings_(settings) {}

  Pipeline read(bool has_pieces) {
    // Batches are cut and padded only when a caller asks for that.
    for (const char* inert : {"version", "truncation", "padding"}) settings_.ignore(inert);
    // Older files do not state their model's type.
    const bool like_wordpiece = settings_.has("model.max_input_chars_per_word");
    const std::string model = settings_.text("model.type", like_wordpiece ? "WordPiece" : "BPE");
    bool byte_level = false;
    for (const std::string& at : steps("pre_tokenizer", "pretokenizers")) {
      byte_level = byte_level || settings_.is(at + ".type", "ByteLevel");
    }

    if (has_pieces && !byte_level && model != "WordPiece") {
      recipe_.model = Recipe::Model::sentencepiece;
      for (const char* part : {"model", "pre_tokenizer", "decoder"}) settings_.ignore(part);
    } else if (model == "WordPiece" && !byte_level) {
      read_wordpiece();
    } else if (model == "BPE") {
      read_bpe(byte_level);
    } else if (model == "Unigram") {
      settings_.refuse("the model type \"Unigram\" without the spiece.model that it was made from");
    } else {
      refuse_type(byte_level ? "byte-level model type" : "model type", model);
    }

    for (const std::string& at : steps("normalizer", "normalizers")) read_normalizer(at);
    for (const std::string& at : steps("pre_tokenizer", "pretokenizers")) read_split(at);
    for (const std::string& at : steps("post_processor", "processors")) read_post_processor(at);
    for (const std::string& at : steps("decoder", "decoders")) read_decoder(at);
    settings_.refuse_rest();
    check_whole();
    return std::move(pipeline_);
  }

 private:
  /// The paths of a section's steps, with sequences laid flat.
  std::vector<std::string> steps(const std::string& at, std::string_view list) {
    const auto item = [&](std::size_t index) { return fmt::format("{}.{}.{}", at, list, index); };
    if (settings_.is(at + ".type", "Sequence")) settings_.ignore(at + ".type");
    if (!settings_.has(item(0))) return std::vector<std::string>(int{settings_.has(at)}, at);
    std::vector<std::string> paths;
    for (std::size_t index = 0; settings_.has(item(index)); ++index) {
      for (std::string& path : steps(item(index), list)) paths.push_back(std::move(path));
    }
    return paths;
  }

  void read_bpe(bool byte_level) {
    recipe_.model = byte_level ? Recipe::Model::byte_bpe : Recipe::Model::metaspace_bpe;
    pipeline_.unknown = settings_.text("model.unk_token");
    recipe_.fuse_unknown = settings_.flag("model.fuse_unk").value_or(false);
    recipe_.ignore_merges = settings_.flag("model.ignore_merges").value_or(false);
    recipe_.byte_fallback = settings_.flag("model.byte_fallback").value_or(false);
    if (byte_level && recipe_.byte_fallback) settings_.refuse("byte_fallback with ByteLevel");
    for (const std::string option : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!settings_.text("model." + option).empty()) settings_.refuse("BPE with " + option);
    }
    if (settings_.has("model.dropout")) settings_.refuse("BPE with dropout");
  }

  void read_wordpiece() {
    recipe_.model = Recipe::Model::wordpiece;
    pipeline_.unknown = settings_.text("model.unk_token", "[UNK]");
    recipe_.continuation = short_text("model.continuing_subword_prefix", "##");
    if (recipe_.continuation.empty()) settings_.refuse("an empty continuing_subword_prefix");
    const std::int64_t most = settings_.number("model.max_input_chars_per_word").value_or(100);
    if (most < 0 || most > Recipe::max_word_characters) {
      settings_.refuse(
          fmt::format("max_input_chars_per_word above {}", Recipe::max_word_characters));
    }
    recipe_.word_characters = static_cast<int>(most);
  }

  void read_normalizer(const std::string& at) {
    const std::string type = settings_.text(at + ".type");
    std::vector<text::Normalization>& all = recipe_.normalizer;
    if (recipe_.model == Recipe::Model::sentencepiece &&
        is_any_of(type, {"Precompiled", "Nmt", "NFKC", "Replace", "Strip", "Prepend"})) {
      return settings_.ignore(at);
    }
    for (const auto& [name, kind] : plain_normalizers) {
      if (type == name) return all.push_back({kind});
    }
    if (type == "BertNormalizer") {
      BertNormalizer{.clean_text = settings_.flag(at + ".clean_text").value_or(true),
                     .isolate_han = settings_.flag(at + ".handle_chinese_chars").value_or(true),
                     .lowercase = settings_.flag(at + ".lowercase").value_or(true),
                     .strip_accents = settings_.flag(at + ".strip_accents")}
          .append_to(all);
    } else if (type == "Strip") {
      if (settings_.flag(at + ".strip_left").value_or(true)) all.push_back({Rewrite::strip_left});
      if (settings_.flag(at + ".strip_right").value_or(true)) all.push_back({Rewrite::strip_right});
    } else if (type == "Prepend") {
      all.push_back({.kind = Rewrite::prepend, .to = short_text(at + ".prepend")});
    } else if (type == "Replace") {
      std::string from = short_text(at + ".pattern.String");
      if (from.empty()) settings_.refuse("the normalizer \"Replace\" with a regular expression");
      all.push_back({Rewrite::replace, std::move(from), short_text(at + ".content")});
      marks_spaces_ =
          marks_spaces_ || (all.back().from == " " && all.back().to == text::space_mark);
    } else {
      refuse_type("normalizer", type);
    }
  }

  void read_split(const std::string& at) {
    const std::string type = settings_.text(at + ".type");
    std::vector<Split>& splits = recipe_.splits;
    if (saw_byte_level_) refuse_type("pre-tokenizer ByteLevel followed by", type);
    if (type == "ByteLevel") {
      saw_byte_level_ = true;
      const bool prefix = settings_.flag(at + ".add_prefix_space").value_or(false);
      recipe_.prefix_space = prefix ? Recipe::Prefix::all : Recipe::Prefix::none;
      recipe_.splits_words = settings_.flag(at + ".use_regex").value_or(true);
      settings_.ignore(at + ".trim_offsets");
    } else if (type == "Metaspace" && recipe_.model == Recipe::Model::metaspace_bpe &&
               !has_split(Split::metaspace)) {
      read_metaspace(at);
    } else if (type == "BertPreTokenizer") {
      splits.insert(splits.end(), {Split::at_spaces, Split::punctuation});
    } else if (type == "Whitespace" || type == "WhitespaceSplit") {
      splits.push_back(type == "Whitespace" ? Split::words : Split::at_spaces);
    } else if (type == "Digits") {
      const bool each = settings_.flag(at + ".individual_digits").value_or(false);
      splits.push_back(each ? Split::digits : Split::numbers);
    } else if (type == "Punctuation") {
      const std::string behavior = settings_.text(at + ".behavior", "Isolated");
      if (behavior != "Isolated") refuse_type("Punctuation behavior", behavior);
      splits.push_back(Split::punctuation);
    } else {
      refuse_type("pre-tokenizer", type);
    }
  }

  void read_metaspace(const std::string& at) {
    const std::string mark = settings_.text(at + ".replacement", text::space_mark);
    if (mark != text::space_mark) refuse_type("Metaspace replacement", mark);
    settings_.ignore(at + ".str_rep");
    const std::string scheme = settings_.text(at + ".prepend_scheme", "always");
    if (!is_any_of(scheme, {"always", "first", "never"})) refuse_type("prepend_scheme", scheme);
    if (settings_.flag(at + ".add_prefix_space") != false && scheme != "never") {
      recipe_.prefix_space = scheme == "first" ? Recipe::Prefix::first : Recipe::Prefix::all;
    }
    recipe_.splits_words = settings_.flag(at + ".split").value_or(true);
    recipe_.splits.push_back(Split::metaspace);
    marks_spaces_ = true;
  }

  void read_post_processor(const std::string& at) {
    const std::string type = settings_.text(at + ".type");
    std::vector<Token> before;
    std::vector<Token> after;
    if (type == "TemplateProcessing") {
      read_template(at, before, after);
    } else if (type == "BertProcessing" || type == "RobertaProcessing") {
      before = {token_at(at + ".cls.1")};
      after = {token_at(at + ".sep.1")};
    } else if (type != "ByteLevel") {
      refuse_type("post-processor", type);
    }
    // These are about offsets and pairs of texts.
    for (const char* inert : {".add_prefix_space", ".trim_offsets", ".use_regex", ".cls.0",
                              ".sep.0", ".pair", ".special_tokens"}) {
      settings_.ignore(at + inert);
    }
    pipeline_.prefix.insert(pipeline_.prefix.begin(), before.begin(), before.end());
    pipeline_.suffix.insert(pipeline_.suffix.end(), after.begin(), after.end());
  }

  void read_template(const std::string& at, std::vector<Token>& before, std::vector<Token>& after) {
    std::map<std::string, std::vector<Token>> special;  // A template may name a token twice.
    int texts = 0;
    for (int index = 0; settings_.has(fmt::format("{}.single.{}", at, index)); ++index) {
      const std::string item = fmt::format("{}.single.{}", at, index);
      if (settings_.has(item + ".Sequence")) {
        ++texts;
      } else {
        const std::string name = settings_.text(item + ".SpecialToken.id");
        const auto id = [&](std::size_t i) {
          return fmt::format("{}.special_tokens.{}.ids.{}", at, name, i);
        };
        std::vector<Token>& ids = special[name];
        while (ids.empty() || settings_.has(id(ids.size())))
          ids.push_back(token_at(id(ids.size())));
        std::vector<Token>& side = texts == 0 ? before : after;
        side.insert(side.end(), ids.begin(), ids.end());
        check_affix(side);
      }
      settings_.ignore(item);
    }
    if (texts != 1) settings_.refuse("a template that does not hold the text exactly once");
  }

  /// The model settles how a token is spelled, so a decoder need only agree with it.
  void read_decoder(const std::string& at) {
    const std::string type = settings_.text(at + ".type");
    const bool restores_spaces = type == "Replace" &&
                                 settings_.is(at + ".pattern.String", text::space_mark) &&
                                 settings_.is(at + ".content", " ");
    bool agrees = type == "ByteLevel";
    if (recipe_.model == Recipe::Model::wordpiece) {
      agrees = type == "WordPiece" && settings_.text(at + ".prefix", "##") == recipe_.continuation;
    } else if (recipe_.model == Recipe::Model::metaspace_bpe) {
      agrees = restores_spaces || is_any_of(type, {"Metaspace", "ByteFallback", "Fuse"}) ||
               (type == "Strip" && settings_.is(at + ".content", " "));
    }
    if (!agrees) refuse_type("decoder", type);
    settings_.ignore(at);
  }

  void check_whole() const {
    if (recipe_.model == Recipe::Model::metaspace_bpe && !marks_spaces_) {
      settings_.refuse("BPE with neither a ByteLevel nor a Metaspace pre-tokenizer");
    }
    if (recipe_.model == Recipe::Model::wordpiece && !has_split(Split::at_spaces) &&
        !has_split(Split::words)) {
      settings_.refuse("WordPiece without a pre-tokenizer that splits at spaces");
    }
    // The config may add a few steps of its own.
    constexpr std::size_t most = Recipe::max_steps - 4;
    if (std::max(recipe_.normalizer.size(), recipe_.splits.size()) > most) {
      settings_.refuse(fmt::format("more than {} steps", most));
    }
    check_affix(pipeline_.prefix);
    check_affix(pipeline_.suffix);
  }

  void check_affix(const std::vector<Token>& tokens) const {
    if (tokens.size() <= text::max_affix_tokens) return;
    settings_.refuse(fmt::format("more than {} tokens around a text", text::max_affix_tokens));
  }

  bool has_split(Split split) const { return std::ranges::count(recipe_.splits, split) > 0; }

  Token token_at(const std::string& path) {
    const std::int64_t id = settings_.number(path).value_or(-1);
    if (id < 0 || id >= std::int64_t{text::max_entries})
      settings_.refuse("a token without an id in " + path);
    return static_cast<Token>(id);
  }

  std::string short_text(const std::string& path, std::string_view otherwise = {}) {
    std::string value = settings_.text(path, otherwise);
    if (value.size() <= Recipe::max_text_bytes) return value;
    settings_.refuse(fmt::format("more than {} bytes in {}", Recipe::max_text_bytes, path));
  }

  [[noreturn]] void refuse_type(std::string_view part, std::string_view type) const {
    settings_.refuse(fmt::format("the {} {}", part, json::describe(type)));
  }

  JsonSettings& settings_;
  Pipeline pipeline_;
  Recipe& recipe_ = pipeline_.recipe;
  bool saw_byte_level_ = false;
  bool marks_spaces_ = false;
};

}  // namespace

void JsonSettings::add(json::Path path, const json::Value& value) {
  if (std::holds_alternative<std::nullptr_t>(value)) return;
  std::string key;
  for (const json::Step& step : path) {
    if (!key.empty()) key += '.';
    key += step.key.empty() ? std::to_string(step.index) : step.key;
  }
  const auto* content = std::get_if<std::string_view>(&value);
  constexpr std::size_t node_bytes = 160;
  bytes_ += node_bytes + key.capacity() + (content != nullptr ? content->size() : 0);
  if (bytes_ > max_settings_bytes)
    refuse(fmt::format("more than {} bytes of settings", max_settings_bytes));

  Value& stored = values_[std::move(key)];
  if (content != nullptr) stored = std::string(*content);
  if (const auto* truth = std::get_if<bool>(&value)) stored = *truth;
  if (const auto* whole = std::get_if<std::int64_t>(&value)) stored = *whole;
  if (const auto* real = std::get_if<double>(&value)) stored = *real;
}

bool JsonSettings::has(const std::string& path) const {
  const auto below = values_.lower_bound(path + '.');
  return values_.contains(path) || (below != values_.end() && below->first.starts_with(path + '.'));
}

bool JsonSettings::is(const std::string& path, std::string_view text) const {
  const auto found = values_.find(path);
  return found != values_.end() && found->second == Value(std::string(text));
}

template <class Type>
std::optional<Type> JsonSettings::take(const std::string& path, std::string_view expected) {
  const auto node = values_.extract(path);
  if (!node) return std::nullopt;
  if (const Type* value = std::get_if<Type>(&node.mapped())) return *value;
  fail(ErrorCode::bad_model, "{} sets {} to a value that is not {}", file_, path, expected);
}

std::optional<bool> JsonSettings::flag(const std::string& path) {
  return take<bool>(path, "true or false");
}

std::optional<std::int64_t> JsonSettings::number(const std::string& path) {
  return take<std::int64_t>(path, "a whole number");
}

std::string JsonSettings::text(const std::string& path, std::string_view otherwise) {
  return take<std::string>(path, "a text").value_or(std::string(otherwise));
}

void JsonSettings::ignore(const std::string& path) {
  values_.erase(path);
  // The slash follows the dot in ASCII.
  values_.erase(values_.lower_bound(path + '.'), values_.lower_bound(path + '/'));
}

void JsonSettings::refuse(std::string_view what) const {
  fail(ErrorCode::bad_model,
       "{} asks for {}, which libgpt2 does not support; docs/tokenizers.md lists what it does",
       file_, what);
}

void JsonSettings::refuse_rest() const {
  if (!values_.empty())
    refuse("the setting " + json::describe(std::string_view(values_.begin()->first)));
}

Pipeline read_pipeline(JsonSettings& settings, bool has_pieces) {
  return PipelineReader(settings).read(has_pieces);
}

void BertNormalizer::append_to(std::vector<text::Normalization>& steps) const {
  if (clean_text) steps.push_back({Rewrite::clean_bert});
  if (isolate_han) steps.push_back({Rewrite::isolate_han});
  if (strip_accents.value_or(lowercase)) {
    steps.push_back({Rewrite::nfd});
    steps.push_back({Rewrite::strip_nonspacing_marks});
  }
  if (lowercase) steps.push_back({Rewrite::lowercase});
}

}  // namespace gpt2::formats
