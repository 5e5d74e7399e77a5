// A tiny model that says what a test tells it to.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "support/engines.hpp"

namespace gpt2::test {

/// Its tokens are the bytes, each pair of small letters, a space and a letter, " t" or " e" and a
/// letter, and some more of that kind.
class Puppet {
 public:
  static constexpr Token end_of_text = 1099;

  explicit Puppet(const Options& options = {});

  /// The token that spells `piece`. Fails the test if there is none.
  Token token(std::string_view piece) const;

  /// Generates greedily by a script, and then ends the text. `|` parts the steps, and `/` a step's
  /// tokens, best first: in "a|b/c", c comes if b may not.
  Completion say(std::string_view script, Request request = {});

  /// All samples, in order.
  std::vector<Completion> samples(Request request);

  ModelFolder folder;
  Engine engine;

 private:
  std::vector<std::string> pieces_;
};

/// Each `?` of the shape is any small letter, and the rest is forced, a byte at a time. A last `*`
/// allows any number of letters and line breaks.
std::shared_ptr<const Constraint> shaped(const Tokenizer& tokenizer, std::string shape);

}  // namespace gpt2::test
