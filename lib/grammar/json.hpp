// A schema as a tree that keeps the order of its keys and the spelling of its numbers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace gpt2::grammar {

struct Json {
  enum class Kind { null, boolean, number, string, array, object };

  Kind kind = Kind::null;
  std::string key = {};   ///< Its name in the object that holds it.
  std::string text = {};  ///< A string's content. Other scalars as they are written.
  double number = 0;
  std::vector<Json> items = {};  ///< Of an array or an object.

  /// Throws a Refusal with the place of a syntax error.
  static Json parse(std::string_view source);

  /// An object's member, or null.
  const Json* find(std::string_view name) const;
  /// What a reference such as "#/$defs/Item" names inside this document, or null.
  const Json* resolve(std::string_view reference) const;
  /// The JSON pointer to a value inside this document, fit to show in a message.
  std::string pointer_to(const Json& value) const;

  /// As JSON Schema compares: 1 equals 1.0, and the order of keys does not matter.
  bool equals(const Json& other) const;
  /// On one line, with the separators ", " and ": ".
  std::string print() const;
};

/// As it stands between the quotes of a JSON string.
std::string json_escaped(std::string_view text);

}  // namespace gpt2::grammar
