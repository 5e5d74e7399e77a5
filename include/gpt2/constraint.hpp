// The seam for rules that a generated text must fit. gpt2/grammar.hpp has ready-made ones.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "gpt2/tokenizer.hpp"

namespace gpt2 {

/// Immutable, so that any number of requests on any threads can share one. The engine calls it on
/// the thread that submits or steps. An exception from it ends the sample with an error.
class Constraint {
 public:
  /// One sample's way through the rule. Its answers may depend only on the tokens that it has
  /// accepted, or a saved text would not resume. It never sees a token that ends a text.
  class Matcher {
   public:
    virtual ~Matcher() = default;

    /// Sets bit `t % 32` of word `t / 32` for each token t that may come next. The mask comes
    /// cleared, and has a bit for each of the tokenizer's tokens.
    virtual void allow(std::span<std::uint32_t> mask) = 0;
    /// The next token, if the rule dictates the text that comes next. A run of such tokens goes
    /// through the model in one pass. The engine asks before every token.
    virtual std::optional<Token> forced() { return {}; }
    /// Moves past a token. False if the rule does not allow it.
    virtual bool accept(Token token) = 0;
    /// Whether the text so far fits the whole rule, so that it may end here.
    virtual bool is_complete() = 0;
  };

  virtual ~Constraint() = default;

  /// Whether it was made for this vocabulary. `submit` asks once for each request.
  virtual bool suits(const Tokenizer& /*tokenizer*/) const { return true; }
  /// A matcher at the start of a text.
  virtual std::unique_ptr<Matcher> start() const = 0;
};

}  // namespace gpt2
