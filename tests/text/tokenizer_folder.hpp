#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"
#include "support/files.hpp"

namespace gpt2::test {

using Tokens = std::vector<Token>;

/// These fail the test on an error.
Tokenizer open_tokenizer(const std::filesystem::path& path);
Tokens encode(const Tokenizer& tokenizer, std::string_view text, EncodeOptions options = {});
std::string decode(const Tokenizer& tokenizer, const Tokens& tokens);

Tokens end_tokens(const Tokenizer& tokenizer);

/// What make_tokenizer_fixtures.py recorded.
const nlohmann::json& recorded();

/// Skips the test in a build without the library.
void need_sentencepiece();

/// A folder that a test fills with a tokenizer's files.
class TokenizerFolder {
 public:
  TokenizerFolder& with(std::string_view file, std::string_view bytes);

  /// vocab.json and merges.txt of: a 0, b 1, c 2, space 3, ab 4, abc 5, " a" 6, end of text 7.
  TokenizerFolder& with_abc();
  /// The tokenizer's files of one of the recorded folders.
  TokenizerFolder& with_recorded(const std::string& name);

  const std::filesystem::path& path() const { return folder_.path(); }
  Tokenizer open() const { return open_tokenizer(path()); }

  /// Its tokenizer as a tokenizer.bin.
  std::string table() const;

  /// The message of the `bad_model` error that opening must give.
  std::string refusal() const;

 private:
  TempDir folder_;
};

inline constexpr std::string_view abc_vocabulary =
    R"({"a":0,"b":1,"c":2,"Ġ":3,"ab":4,"abc":5,"Ġa":6,"<|endoftext|>":7})";
inline constexpr std::string_view abc_merges = "#version: 0.2\na b\nab c\nĠ a\n";

/// The same vocabulary as a tokenizer.json, with `original` changed to `replacement`.
std::string abc_tokenizer_json(std::string_view original = {}, std::string_view replacement = {});

}  // namespace gpt2::test
