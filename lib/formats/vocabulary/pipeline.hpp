// The small sections of a tokenizer.json: normalizer, pre-tokenizer, the model's options,
// post-processor and decoder.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/encodings/json.hpp"
#include "gpt2/tokenizer.hpp"
#include "text/recipe.hpp"

namespace gpt2::formats {

/// Values by their path, such as "normalizer.normalizers.0.type". Reading one removes it, so what
/// is left in the end was not understood. Null counts as absent.
class JsonSettings {
 public:
  explicit JsonSettings(std::string file) : file_(std::move(file)) {}

  void add(json::Path path, const json::Value& value);

  /// Whether there is a value at the path, or below it.
  bool has(const std::string& path) const;
  bool is(const std::string& path, std::string_view text) const;
  std::optional<bool> flag(const std::string& path);
  std::optional<std::int64_t> number(const std::string& path);
  std::string text(const std::string& path, std::string_view otherwise = {});
  /// Removes the value at the path, and all below it.
  void ignore(const std::string& path);

  /// `what` goes on from "FILE asks for ".
  [[noreturn]] void refuse(std::string_view what) const;
  void refuse_rest() const;

 private:
  using Value = std::variant<bool, std::int64_t, double, std::string>;

  template <class Type>
  std::optional<Type> take(const std::string& path, std::string_view expected);

  std::string file_;
  std::map<std::string, Value, std::less<>> values_;
  std::size_t bytes_ = 0;
};

struct Pipeline {
  text::Recipe recipe = {};
  std::string unknown = {};
  std::vector<Token> prefix = {};
  std::vector<Token> suffix = {};
};

/// Uses each setting, knows that it changes no id, or refuses it by name. With `has_pieces`, a
/// spiece.model lies beside the file, and stands in for the steps that were translated from it.
Pipeline read_pipeline(JsonSettings& settings, bool has_pieces);

struct BertNormalizer {
  bool clean_text = true;
  bool isolate_han = true;
  bool lowercase = true;
  std::optional<bool> strip_accents = {};  ///< Unless stated, as `lowercase`.

  void append_to(std::vector<text::Normalization>& steps) const;
};

}  // namespace gpt2::formats
