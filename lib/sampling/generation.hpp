// A request to generate, checked and made ready. All that needs memory happens here, in `submit`.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "gpt2/request.hpp"
#include "sampling/encoder.hpp"
#include "sampling/stop_filter.hpp"
#include "sampling/word_ban.hpp"

namespace gpt2::sampling {

inline constexpr int max_distinct_samples = 16;
inline constexpr int max_choices = 4096;

/// The last bytes of a text, prompt included: as many as a ban may need to see.
class Tail {
 public:
  void append(std::string_view bytes);
  std::string_view view() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, WordBan::lookback_bytes> bytes_ = {};
  std::size_t size_ = 0;
};

/// The end of a prompt, given back to the model. "keeper" does not start with the tokens of "kee",
/// so a model that sees those takes the word for finished.
struct Healing {
  std::size_t tokens = 0;
  std::string bytes;               ///< What they spell. The first new token must start so.
  std::optional<Token> unchanged;  ///< The token that spells just that.
};

struct Generation {
  /// Fails as `invalid_input`, saying what is wrong and what is allowed.
  Generation(Request from, const Encoder& model_encoder, int context);

  /// The number from 0 to 1 that draws a sample's token, when it has generated so many.
  double random_number(int sample, int generated, int attempt = 0) const;
  std::uint64_t memory_bytes() const;

  const Encoder& encoder;
  /// Its `tokens` are the prompt's, less those healed. It no longer holds `prompt` or `ban`.
  Request request;
  std::size_t prompt_tokens = 0;
  std::uint64_t seed = 0;
  WordBan ban;
  Healing healing;
  std::vector<std::vector<Token>> choices;
  int longest_choice = 0;  ///< In tokens.
  text::Spacing spacing;   ///< After the prompt, as is the next.
  Tail tail;
};

}  // namespace gpt2::sampling
