#include "formats/vocabulary/added_token_files.hpp"

#include <charconv>

#include "base/failure.hpp"
#include "text/codec.hpp"

namespace gpt2::formats {
namespace {

using Origin = text::AddedTokens::Origin;

[[noreturn]] void refuse_type(json::Path path, const json::Value& value, const Source& file,
                              std::string_view expected) {
  fail(ErrorCode::bad_model, "{} sets {} to {}, which is not {}", file.name(),
       json::describe(std::string_view(path.back().key)), json::describe(value), expected);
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

/// How deep the tokens with a role lie under this setting, or 0 if it holds none.
std::size_t role_depth(std::string_view setting) {
  if (setting == "additional_special_tokens" || setting == "extra_special_tokens") return 2;
  return setting.ends_with("_token") ? 1 : 0;
}

}  // namespace

bool read_tokenizer_config(const Source& file, text::Lexicon& lexicon) {
  bool lists_added_tokens = false;
  TokenObjectReader objects(file, lexicon.added);
  json::walk(file, [&](json::Path path, const json::Value& value) {
    if (path.empty()) return;
    const std::string_view setting = path[0].key;
    if (setting == "add_prefix_space" && !std::holds_alternative<std::nullptr_t>(value)) {
      lexicon.add_prefix_space = flag_of(path, value, file);
    } else if (setting == "do_lower_case") {
      lexicon.lower_case = flag_of(path, value, file);
    } else if (setting == "added_tokens_decoder" && path.size() == 3) {
      lists_added_tokens = true;
      objects.read(path, value,
                   {.id = id_in_key(path[1].key, file), .origin = Origin::tokenizer_config_json});
    } else if (const std::size_t depth = role_depth(setting); depth > 0) {
      // A token is its text alone, or an object. Settings such as `add_bos_token` are neither.
      const bool bare = path.size() == depth && std::holds_alternative<std::string_view>(value);
      const bool field = path.size() == depth + 1;
      if (bare) lexicon.added.mention(token_text_of(path, value, file), {}, file.name());
      if (field) objects.read(path, value, {});
      if (bare || (field && path.back().key == "content")) {
        if (setting == "eos_token") lexicon.end_of_text = token_text_of(path, value, file);
        if (setting == "unk_token") lexicon.unknown = token_text_of(path, value, file);
      }
    }
  });
  objects.finish();
  return lists_added_tokens;
}

void read_added_tokens(const Source& file, text::Lexicon& lexicon) {
  json::walk(file, [&](json::Path path, const json::Value& value) {
    if (path.size() != 1) {
      fail(ErrorCode::bad_model, "{} is not a list of tokens: it should map each token to its id",
           file.name());
    }
    lexicon.added.mention(path[0].key,
                          {.id = id_of(path, value, file), .origin = Origin::added_tokens_json},
                          file.name());
  });
}

void read_only_added_tokens(const Source& file, text::Lexicon& lexicon) {
  TokenObjectReader objects(file, lexicon.added);
  json::walk(file, [&](json::Path path, const json::Value& value) {
    if (path.size() != 3 || path[0].key != "added_tokens") return;
    objects.read(path, value, {.origin = Origin::tokenizer_json});
  });
  objects.finish();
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
  if (field == "content") text_ = token_text_of(path, value, file_);
  if (field == "id") mention_.id = id_of(path, value, file_);
  if (field == "special") mention_.special = flag_of(path, value, file_);
  if (field == "lstrip") mention_.lstrip = flag_of(path, value, file_);
  if (field == "rstrip") mention_.rstrip = flag_of(path, value, file_);
  if (field == "single_word") mention_.single_word = flag_of(path, value, file_);
  if (field == "normalized") mention_.normalized = flag_of(path, value, file_);
}

void TokenObjectReader::finish() {
  added_.mention(text_, mention_, file_.name());
  text_.clear();
}

bool flag_of(json::Path path, const json::Value& value, const Source& file) {
  if (std::holds_alternative<std::nullptr_t>(value)) return false;
  const auto* flag = std::get_if<bool>(&value);
  if (flag == nullptr) refuse_type(path, value, file, "true or false");
  return *flag;
}

std::string_view token_text_of(json::Path path, const json::Value& value, const Source& file) {
  if (std::holds_alternative<std::nullptr_t>(value)) return {};
  const auto* text = std::get_if<std::string_view>(&value);
  if (text == nullptr || text->size() > text::max_token_bytes) {
    refuse_type(path, value, file,
                fmt::format("a text of at most {} bytes", text::max_token_bytes));
  }
  return *text;
}

}  // namespace gpt2::formats
