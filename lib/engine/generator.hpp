// From one row's logits to the next event of a sample.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <span>

#include "base/arena.hpp"
#include "base/float_mode.hpp"
#include "engine/generation.hpp"
#include "engine/outbox.hpp"
#include "engine/sampler.hpp"
#include "engine/step_errors.hpp"
#include "engine/stop_filter.hpp"

namespace gpt2::engine {

/// The last bytes of a text, prompt included.
class Tail {
 public:
  void append(std::string_view bytes);
  std::string_view view() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, text::WordBan::lookback_bytes> bytes_ = {};
  std::size_t size_ = 0;
};

/// A token that is being chosen. That may take many draws, each a pass over the vocabulary.
struct Choice {
  bool had_twins = false;
  int twin = 0;  ///< Whose draw is being repeated. After all of them comes the sample's own.
  std::uint64_t attempt = 0;
  std::optional<Token> token = {};
};

/// One sample's text so far.
struct Draft {
  Draft() = default;
  Draft(const Generation& generation, int sample, const text::Codec& codec);

  int generated = 0;
  bool has_text = false;  ///< A token that only restores healed bytes adds none.
  /// With `distinct`: the earlier samples whose text is still the same as this one's.
  std::bitset<max_distinct_samples> twins;
  text::Spacing spacing;
  Tail tail;
  StopFilter filter;
  std::optional<Choice> choice;
};

class Generator {
 public:
  Generator(const kernels::Kernels& kernels, int vocabulary, int context, Arena& arena);

  struct Turn {
    const Generation& generation;
    Draft& draft;
    std::span<const Token> in_view;
    std::optional<double> normaliser;  ///< Given where the logits are only the highest.
    const Language& language;
    const StepErrors& errors;
    StandardFloats& mode;
  };

  /// Fills in the event's token, text and log-probabilities, and its finish if it is the last.
  /// False if the token needs another draw: call again with the same logits, before any others.
  bool advance(const Turn& turn, std::span<float> logits, Event& event, Outbox& outbox);

 private:
  bool apply_controls(const Turn& turn, std::span<float> logits);
  bool draw(const Turn& turn, int sample, std::span<float> logits);
  void report_logprobs(const Turn& turn, std::span<const float> logits, Event& event,
                       Outbox& outbox);

  const kernels::Kernels& kernels_;
  Sampler sampler_;
  /// A copy of the logits, where the model's own are to be reported.
  std::span<float> controlled_;
  std::span<float> scratch_;
};

}  // namespace gpt2::engine
