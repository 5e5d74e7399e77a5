// `--regex`, `--json-schema` and `--grammar`, and the same keys in a line of a batch file.
#pragma once

#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "batch/batch_file.hpp"
#include "flags/command_line.hpp"
#include "gpt2/constraint.hpp"

namespace cli {

struct GrammarSource {
  enum class Kind { regex, json_schema, gbnf };

  bool operator==(const GrammarSource& other) const {
    return kind == other.kind && text == other.text;
  }

  Kind kind = Kind::regex;
  std::string text = {};
  std::string name = {};  ///< For messages: the flag, file or key that gave it.
};

/// Adds the three flags, which exclude each other.
void add_grammar_flags(CommandLine& command_line, std::optional<GrammarSource>& source);

/// The keys that `grammar_in` reads.
const std::vector<std::string>& grammar_keys();
std::optional<GrammarSource> grammar_in(const BatchLine& line);

/// Compiles each grammar once, and forgets those that were used longest ago when it holds too much.
class GrammarCache {
 public:
  explicit GrammarCache(gpt2::Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  std::shared_ptr<const gpt2::Constraint> compile(const GrammarSource& source);
  /// The size of all that it has ever compiled.
  std::size_t compiled_bytes() const { return compiled_bytes_; }

 private:
  struct Compiled {
    GrammarSource source;
    std::shared_ptr<const gpt2::Constraint> constraint = {};
    gpt2::Error error = {};  ///< Kept too, since a refusal can take as long as a success.
    std::size_t bytes = 0;
  };

  Compiled compile_anew(const GrammarSource& source);

  gpt2::Tokenizer tokenizer_;
  /// Prepared for the first grammar. Untyped, because not every build has the grammar library.
  std::shared_ptr<const void> vocabulary_;
  std::list<Compiled> recent_;  ///< The one that was used last comes first.
  std::size_t held_bytes_ = 0;
  std::size_t compiled_bytes_ = 0;
};

}  // namespace cli
