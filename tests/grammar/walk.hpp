// Drives a constraint without a model. Random tokens reach corners that a model would not.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/constraint.hpp"

namespace gpt2::test {

std::vector<Token> allowed_tokens(Constraint::Matcher& matcher, const Tokenizer& tokenizer);

/// A seeded random text, or nothing if it is not complete within `max_tokens`. Throws if the
/// matcher comes to a dead end, or if its answers contradict each other.
std::optional<std::string> random_text(const Constraint& constraint, const Tokenizer& tokenizer,
                                       unsigned seed, int max_tokens = 400);

/// Whether the tokens of `text` are all accepted, and make a complete text.
bool accepts(const Constraint& constraint, const Tokenizer& tokenizer, std::string_view text);

}  // namespace gpt2::test
