// Regular expressions, JSON Schemas and GBNF grammars that a generated text must fit. This is a
// library of its own: link gpt2::grammar. docs/grammars.md lists what each may contain.
#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "gpt2/constraint.hpp"
#include "gpt2/result.hpp"
#include "gpt2/tokenizer.hpp"

namespace gpt2::grammar {

/// A compiled rule, for `Request::constraint`. Any number of requests and engines can share one.
class Grammar : public Constraint {
 public:
  /// What it holds beside its vocabulary. This is outside the engine's budget.
  virtual std::size_t memory_bytes() const noexcept = 0;
};

/// A tokenizer's tokens, sorted for matching. Prepare it once to compile many grammars. Copies and
/// grammars share its memory, and any thread may use it.
class Vocabulary {
 public:
  static Result<Vocabulary> prepare(const Tokenizer& tokenizer) noexcept;

  /// An empty one, for which nothing compiles.
  Vocabulary() noexcept = default;

  std::size_t memory_bytes() const noexcept;

 private:
  friend struct TokenTable;
  explicit Vocabulary(std::shared_ptr<const void> table) : table_(std::move(table)) {}

  std::shared_ptr<const void> table_;  ///< Untyped, to keep inner names out of sight.
};

using Compiled = Result<std::shared_ptr<const Grammar>>;

// Compiling takes from milliseconds to seconds, so keep it out of a frame. A rule that is wrong,
// too large or cannot be enforced gives `invalid_input`, with the place or the limit.

/// The whole text matches the pattern.
Compiled from_regex(const Vocabulary& vocabulary, std::string_view pattern) noexcept;
/// The text is one JSON value, on one line, that is valid for the schema.
Compiled from_json_schema(const Vocabulary& vocabulary, std::string_view schema) noexcept;
/// The text derives from the rule `root`, in llama.cpp's notation.
Compiled from_gbnf(const Vocabulary& vocabulary, std::string_view rules) noexcept;

// The same for a single grammar. Each call prepares a vocabulary of its own.
Compiled from_regex(const Tokenizer& tokenizer, std::string_view pattern) noexcept;
Compiled from_json_schema(const Tokenizer& tokenizer, std::string_view schema) noexcept;
Compiled from_gbnf(const Tokenizer& tokenizer, std::string_view rules) noexcept;

}  // namespace gpt2::grammar
