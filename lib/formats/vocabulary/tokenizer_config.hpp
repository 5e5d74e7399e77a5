// The small files that transformers saves beside a vocabulary: tokenizer_config.json,
// special_tokens_map.json and added_tokens.json.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "formats/encodings/json.hpp"
#include "formats/files/source.hpp"
#include "text/added_tokens.hpp"

namespace gpt2::formats {

/// The classes of transformers, grouped by what they do to a text. `generic` adds nothing to its
/// files.
enum class TokenizerClass { unnamed, generic, gpt2, roberta, bert, sentencepiece, gpt_sw3 };

/// In the order in which transformers gives them new ids.
enum class Role { bos, eos, unk, sep, pad, cls, mask };
inline constexpr std::size_t role_count = 7;

class TokenizerConfig {
 public:
  /// Each setting is kept, is known not to matter, or is refused by name. `lenient` lets unknown
  /// ones pass, for the copies in converted files of format 1.
  TokenizerConfig(const Folder& folder, bool lenient);

  /// Gives the roles that no file states the tokens that this class has for them. Unless
  /// `may_add`, those count only if the vocabulary has them.
  void assume_roles(TokenizerClass of, bool may_add);
  /// Mentions the tokens that have a role, and the added ones.
  void mention_tokens(text::AddedTokens& added) const;

  /// Empty if no token has the role.
  const std::string& token(Role role) const { return roles_[std::size_t(role)].text; }
  bool states(Role role) const { return roles_[std::size_t(role)].file != nullptr; }
  /// Of tokenizer_config.json. Empty if there is none.
  std::string name() const { return config_ ? config_->name() : ""; }
  std::size_t file_bytes() const;

  TokenizerClass type = TokenizerClass::unnamed;
  std::optional<bool> add_prefix_space;
  std::optional<bool> add_bos_token;
  std::optional<bool> add_eos_token;
  std::optional<bool> do_lower_case;
  std::optional<bool> strip_accents;
  std::optional<bool> tokenize_chinese_chars;
  std::optional<bool> split_special_tokens;

 private:
  struct RoleToken {
    std::string text;
    const Source* file = nullptr;
  };

  void read_settings(const Source& file);
  void read_setting(json::Path path, const json::Value& value, const Source& file);
  void read_class(json::Path path, const json::Value& value, const Source& file);
  void mention_roles(const Source& file, text::AddedTokens& added) const;

  bool lenient_;
  bool lists_added_tokens_ = false;
  bool adds_assumed_roles_ = false;
  std::unique_ptr<Source> config_;
  std::unique_ptr<Source> special_tokens_map_;
  std::unique_ptr<Source> added_tokens_;
  std::array<RoleToken, role_count> roles_;
};

/// Gathers objects such as `{"content": "<pad>", "lstrip": true}` from a walk, field by field.
class TokenObjectReader {
 public:
  TokenObjectReader(const Source& file, text::AddedTokens& added) : file_(file), added_(added) {}

  /// `path` leads to the field, two or three steps deep. A new object starts out as `defaults`.
  void read(json::Path path, const json::Value& value, const text::AddedTokens::Mention& defaults);

  /// Call after the walk.
  void finish();

 private:
  const Source& file_;
  text::AddedTokens& added_;
  std::optional<std::pair<std::size_t, std::size_t>> place_;
  std::string text_;
  text::AddedTokens::Mention mention_;
};

/// Null if there is no such file. Fails on one that is too large to be a tokenizer's.
std::unique_ptr<Source> find_tokenizer_file(const Folder& folder, std::string_view name);
inline constexpr std::uint64_t max_tokenizer_file_bytes = 64 << 20;

}  // namespace gpt2::formats
