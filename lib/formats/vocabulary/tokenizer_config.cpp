#include "formats/vocabulary/tokenizer_config.hpp"

#include <algorithm>
#include <charconv>

#include "base/failure.hpp"
#include "formats/config.hpp"
#include "text/codec.hpp"

namespace gpt2::formats {
namespace {

using TokenOrigin = text::AddedTokens::Origin;

constexpr std::array<std::string_view, role_count> role_keys = {
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};

/// Older versions of transformers put "Fast" after these names.
constexpr auto tokenizer_classes = std::to_array<std::pair<std::string_view, TokenizerClass>>({
    {"GPT2Tokenizer", TokenizerClass::gpt2},
    {"CodeGenTokenizer", TokenizerClass::gpt2},
    {"GPTNeoXTokenizer", TokenizerClass::gpt2},
    {"RobertaTokenizer", TokenizerClass::roberta},
    {"BartTokenizer", TokenizerClass::roberta},
    {"BertTokenizer", TokenizerClass::bert},
    {"DistilBertTokenizer", TokenizerClass::bert},
    {"ElectraTokenizer", TokenizerClass::bert},
    {"T5Tokenizer", TokenizerClass::sentencepiece},
    {"ReformerTokenizer", TokenizerClass::sentencepiece},
    {"BertGenerationTokenizer", TokenizerClass::sentencepiece},
    {"GPTSw3Tokenizer", TokenizerClass::gpt_sw3},
    {"PreTrainedTokenizer", TokenizerClass::generic},
    {"TokenizersBackend", TokenizerClass::generic},
    {"AutoTokenizer", TokenizerClass::generic},
});

/// Settings that cannot change a text's ids. A `*` stands for any start or end. transformers saves
/// every argument of `from_pretrained`, so those that people pass there are listed too.
constexpr auto inert_tokenizer_settings = std::to_array<std::string_view>(
    {// Batches, and what a call returns.
     "model_*", "max_*", "pad*", "trunc*", "stride", "return_*", "trim_offsets",
     "add_special_tokens", "is_split_into_words",
     // Decoding and chat, which a caller asks for.
     "errors", "clean_up_*", "*spaces_between_special_tokens", "skip_special_tokens", "*chat_*",
     "response_*", "sanitize_control_tokens", "use_default_system_prompt",
     // Where the files came from.
     "_*", "*_file", "*_class", "*_version", "backend", "is_local", "is_fast", "use_fast", "fast",
     "from_*", "files_loaded", "local_files_only", "force_download", "resume_download", "revision",
     "subfolder", "token", "use_auth_token", "trust_remote_code", "device*", "*dtype", "use_cache",
     "verbose", "vocab_size", "name", "pretrained_*", "tokenizer_type", "load_in_*",
     "low_cpu_mem_usage", "output_*", "num_*", "*_name", "architectures", "attn_implementation",
     "proxies", "use_safetensors",
     // The classes above store these and do not act on them.
     "special_tokens", "special_tokens_map", "legacy", "extra_ids", "keep_accents", "remove_space",
     "fix_mistral_regex", "*_token_id", "*_token_ids", "n_positions", "do_sample", "temperature",
     "top_*"});

bool is_inert_setting(std::string_view key) {
  return std::ranges::any_of(inert_tokenizer_settings, [key](std::string_view pattern) {
    const bool any_start = pattern.starts_with('*');
    const bool any_end = pattern.ends_with('*');
    pattern = pattern.substr(int{any_start}, pattern.size() - int{any_start} - int{any_end});
    if (any_start && any_end) return key.find(pattern) != std::string_view::npos;
    return any_start ? key.ends_with(pattern) : any_end ? key.starts_with(pattern) : key == pattern;
  });
}

bool is_null(const json::Value& value) { return std::holds_alternative<std::nullptr_t>(value); }

[[noreturn]] void refuse_type(json::Path path, const json::Value& value, const Source& file,
                              std::string_view expected) {
  fail(ErrorCode::bad_model, "{} sets {} to {}, which is not {}", file.name(),
       json::describe(std::string_view(path.back().key)), json::describe(value), expected);
}

std::optional<bool> flag_of(json::Path path, const json::Value& value, const Source& file) {
  if (is_null(value)) return std::nullopt;
  const auto* flag = std::get_if<bool>(&value);
  if (flag == nullptr) refuse_type(path, value, file, "true or false");
  return *flag;
}

std::string_view token_text_of(json::Path path, const json::Value& value, const Source& file) {
  if (is_null(value)) return {};
  const auto* content = std::get_if<std::string_view>(&value);
  if (content == nullptr || content->size() > text::max_token_bytes) {
    refuse_type(path, value, file,
                fmt::format("a text of at most {} bytes", text::max_token_bytes));
  }
  return *content;
}

std::int64_t id_of(json::Path path, const json::Value& value, const Source& file) {
  const auto* id = std::get_if<std::int64_t>(&value);
  if (id == nullptr) refuse_type(path, value, file, "a token id");
  return *id;
}

std::int64_t id_in_key(std::string_view key, const Source& file) {
  std::int64_t id = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
  if (error != std::errc{} || end != key.data() + key.size()) {
    fail(ErrorCode::bad_model, "{} lists an added token under {}, which is not a token id",
         file.name(), json::describe(key));
  }
  return id;
}

/// How deep the special tokens lie under this setting, or 0 if it holds none.
std::size_t role_depth(std::string_view setting) {
  if (setting == "additional_special_tokens" || setting == "extra_special_tokens" ||
      setting == "model_specific_special_tokens") {
    return 2;
  }
  const bool is_role = setting.ends_with("_token") && !setting.starts_with("add_");
  return is_role && setting != "use_auth_token" ? 1 : 0;
}

/// T5's `<extra_id_N>` tokens take new ids before any role does, the highest N first.
constexpr std::int64_t first_role_turn = text::max_entries;

std::int64_t turn_of(std::string_view token, std::int64_t otherwise) {
  constexpr std::string_view start = "<extra_id_";
  std::uint16_t number = 0;
  if (!token.starts_with(start)) return otherwise;
  std::from_chars(token.data() + start.size(), token.data() + token.size(), number);
  return first_role_turn - 1 - number;
}

/// `role_count` for any other setting.
std::size_t role_number(std::string_view setting) {
  return std::ranges::find(role_keys, setting) - role_keys.begin();
}

}  // namespace

TokenizerConfig::TokenizerConfig(const Folder& folder, bool lenient)
    : lenient_(lenient), config_(find_tokenizer_file(folder, "tokenizer_config.json")) {
  if (config_) read_settings(*config_);
  // Where the config lists the added tokens, transformers takes the two older files for stale.
  if (!lists_added_tokens_) {
    special_tokens_map_ = find_tokenizer_file(folder, "special_tokens_map.json");
    added_tokens_ = find_tokenizer_file(folder, "added_tokens.json");
  }
  if (special_tokens_map_) read_settings(*special_tokens_map_);

  if (const auto model = type == TokenizerClass::unnamed ? folder.find("config.json") : nullptr) {
    json::walk(*model, [&](json::Path path, const json::Value& value) {
      if (path.size() == 1 && path[0].key == "tokenizer_class") read_class(path, value, *model);
    });
  }
}

void TokenizerConfig::read_settings(const Source& file) {
  json::walk(file, [&](json::Path path, const json::Value& value) {
    if (!path.empty()) read_setting(path, value, file);
  });
}

void TokenizerConfig::read_setting(json::Path path, const json::Value& value, const Source& file) {
  const std::string_view key = path[0].key;
  for (const auto& [name, flag] :
       {std::pair("add_prefix_space", &add_prefix_space),
        std::pair("add_bos_token", &add_bos_token), std::pair("add_eos_token", &add_eos_token),
        std::pair("do_lower_case", &do_lower_case), std::pair("strip_accents", &strip_accents),
        std::pair("tokenize_chinese_chars", &tokenize_chinese_chars),
        std::pair("split_special_tokens", &split_special_tokens)}) {
    if (key != name) continue;
    *flag = flag_of(path, value, file);
    return;
  }
  if (key == "tokenizer_class") return read_class(path, value, file);

  if (const std::size_t role = role_number(key); role < role_count) {
    if (path.size() == 1 || path.back().key == "content") {
      roles_[role] = {std::string(token_text_of(path, value, file)), &file};
    }
  } else if (key == "added_tokens_decoder") {
    lists_added_tokens_ = lists_added_tokens_ || path.size() == 3;
  } else if (role_depth(key) == 0 && !is_inert_setting(key) && !is_record(key) && !lenient_) {
    // A switch that is off asks for nothing.
    if (is_null(value) || value == json::Value(key == "do_basic_tokenize")) return;
    fail(ErrorCode::bad_model,
         "{} sets {} to {}, which libgpt2 does not support; remove it if the model does not depend "
         "on it",
         file.name(), json::describe(key), json::describe(value));
  }
}

void TokenizerConfig::read_class(json::Path path, const json::Value& value, const Source& file) {
  std::string_view name = token_text_of(path, value, file);
  if (name.ends_with("Fast")) name.remove_suffix(4);
  for (const auto& [known, group] : tokenizer_classes) {
    if (name != known) continue;
    type = group;
    return;
  }
  if (name.empty() || lenient_) return;
  fail(ErrorCode::bad_model,
       "{} sets tokenizer_class to {}, whose own rules libgpt2 does not have; set it to "
       "\"TokenizersBackend\" if the tokenizer's files alone give the right ids",
       file.name(), json::describe(value));
}

void TokenizerConfig::assume_roles(TokenizerClass of, bool may_add) {
  using Texts = std::array<std::string_view, role_count>;
  Texts texts;
  if (of == TokenizerClass::gpt2) texts = {"<|endoftext|>", "<|endoftext|>", "<|endoftext|>"};
  if (of == TokenizerClass::gpt_sw3) texts = {"<s>", "<|endoftext|>", "<unk>", "", "<pad>"};
  if (of == TokenizerClass::bert) texts = {"", "", "[UNK]", "[SEP]", "[PAD]", "[CLS]", "[MASK]"};
  if (of == TokenizerClass::roberta) {
    texts = {"<s>", "</s>", "<unk>", "</s>", "<pad>", "<s>", "<mask>"};
  }
  for (std::size_t role = 0; role < role_count; ++role) {
    if (roles_[role].file == nullptr) roles_[role].text = texts[role];
  }
  adds_assumed_roles_ = may_add;
}

void TokenizerConfig::mention_tokens(text::AddedTokens& added) const {
  for (std::size_t role = 0; role < role_count; ++role) {
    if (roles_[role].file != nullptr) continue;
    added.mention(roles_[role].text,
                  {.id = adds_assumed_roles_ ? first_role_turn + std::int64_t(role) : -1}, name());
  }
  if (config_) mention_roles(*config_, added);
  if (special_tokens_map_) mention_roles(*special_tokens_map_, added);
  if (!added_tokens_) return;

  const Source& file = *added_tokens_;
  json::walk(file, [&](json::Path path, const json::Value& value) {
    if (path.size() != 1) {
      fail(ErrorCode::bad_model, "{} is not a list of tokens: it should map each token to its id",
           file.name());
    }
    added.mention(path[0].key,
                  {.id = id_of(path, value, file), .origin = TokenOrigin::added_tokens_json},
                  file.name());
  });
}

void TokenizerConfig::mention_roles(const Source& file, text::AddedTokens& added) const {
  TokenObjectReader objects(file, added);
  json::walk(file, [&](json::Path path, const json::Value& value) {
    if (path.empty()) return;
    const std::string_view key = path[0].key;
    if (key == "added_tokens_decoder" && path.size() == 3) {
      const std::int64_t id = id_in_key(path[1].key, file);
      return objects.read(path, value, {.id = id, .origin = TokenOrigin::tokenizer_config_json});
    }
    const std::size_t depth = role_depth(key);
    const std::size_t role = role_number(key);
    if (depth == 0 || (role < role_count && roles_[role].file != &file)) return;

    // New ids go to the seven roles first, then to other named tokens, then to those in a list.
    const bool listed = depth == 2 && path.size() > 1 && path[1].key.empty();
    const std::int64_t turn = first_role_turn + std::int64_t(role) + int{listed};
    // A token is its text alone, or an object.
    if (path.size() == depth + 1) {
      objects.read(path, value, {.id = turn});
    } else if (path.size() == depth && std::holds_alternative<std::string_view>(value)) {
      objects.finish();
      const std::string_view token = token_text_of(path, value, file);
      const bool is_t5 = type == TokenizerClass::sentencepiece;
      added.mention(token, {.id = is_t5 ? turn_of(token, turn) : turn}, file.name());
    }
  });
  objects.finish();
}

std::size_t TokenizerConfig::file_bytes() const {
  std::size_t bytes = 0;
  for (const Source* file : {config_.get(), special_tokens_map_.get(), added_tokens_.get()}) {
    if (file != nullptr) bytes += static_cast<std::size_t>(file->size());
  }
  return bytes;
}

void TokenObjectReader::read(json::Path path, const json::Value& value,
                             const text::AddedTokens::Mention& defaults) {
  // A walk does not tell where an object ends, but the next one lies at another place.
  const std::pair place(path[0].index, path.size() == 3 ? path[1].index : 0);
  if (place_ != place) {
    finish();
    place_ = place;
    mention_ = defaults;
  }

  const std::string_view field = path.back().key;
  for (const auto& [name, flag] :
       {std::pair("special", &mention_.special), std::pair("lstrip", &mention_.lstrip),
        std::pair("rstrip", &mention_.rstrip), std::pair("single_word", &mention_.single_word)}) {
    if (field != name) continue;
    *flag = flag_of(path, value, file_).value_or(false);
    return;
  }
  if (field == "content") {
    text_ = token_text_of(path, value, file_);
  } else if (field == "normalized") {
    mention_.normalized = flag_of(path, value, file_);
  } else if (field == "id") {
    mention_.id = id_of(path, value, file_);
  } else if (field != "__type") {
    fail(ErrorCode::bad_model,
         "{} gives an added token the option {}, which libgpt2 does not support", file_.name(),
         json::describe(field));
  }
}

void TokenObjectReader::finish() {
  added_.mention(text_, mention_, file_.name());
  text_.clear();
}

std::unique_ptr<Source> find_tokenizer_file(const Folder& folder, std::string_view name) {
  std::unique_ptr<Source> file = folder.find(name);
  if (file && file->size() > max_tokenizer_file_bytes) {
    fail(ErrorCode::bad_model, "{} has {} bytes, more than the limit of {} for a tokenizer's file",
         file->name(), file->size(), max_tokenizer_file_bytes);
  }
  return file;
}

}  // namespace gpt2::formats
