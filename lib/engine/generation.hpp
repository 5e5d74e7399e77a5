// A request to generate, checked and made ready. All that needs memory happens here, in `submit`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "engine/language.hpp"
#include "gpt2/request.hpp"
#include "text/word_ban.hpp"

namespace gpt2::engine {

inline constexpr int max_distinct_samples = 16;

/// The end of a prompt, given back to the model. "kee" is tokens that "keeper" does not start
/// with, so a model that sees them takes the word for finished.
struct Healing {
  std::size_t tokens = 0;
  std::string bytes;               ///< What they spell. The first new token must start so.
  std::optional<Token> unchanged;  ///< The token that spells just that.
};

struct Generation {
  /// Fails as `invalid_input`, saying what is wrong and what is allowed.
  Generation(Request from, const Language& language);

  /// How many of the highest logits settle each token and its report. 0 if all may be needed.
  int top(const Language& language) const;

  Request request;  ///< Its `tokens` are the prompt's, less those healed.
  std::uint64_t seed = 0;
  text::WordBan ban;
  Healing healing;
  text::Spacing spacing;  ///< After the tokens.
};

}  // namespace gpt2::engine
