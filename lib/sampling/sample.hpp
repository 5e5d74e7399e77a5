// One sample's text so far, and the rules that act on text: bans, stops, healing and constraints.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "sampling/generation.hpp"
#include "sampling/text_ends.hpp"

namespace gpt2::sampling {

/// Any call may throw what the request's constraint throws.
class Sample {
 public:
  /// The room that `take` needs for one event's text.
  static constexpr std::size_t max_text_bytes = StopFilter::max_output(text::max_token_bytes);

  Sample(const Generation& generation, int number);

  const Generation& generation() const { return *generation_; }
  int number() const { return number_; }
  int generated() const { return generated_; }
  bool is_healing() const { return generated_ == 0 && generation_->healing.tokens > 0; }
  const FirstWord& first_word() const { return first_word_; }
  /// Set once the text has ended.
  std::optional<Finish> finish() const { return finish_; }

  /// Makes the text this one of the request's choices.
  void choose(int choice) { choice_ = choice; }
  std::optional<int> choice() const { return choice_; }

  /// Asks the constraint what may come next, and writes that to `mask`. `take` does so too.
  void look_ahead(std::span<std::uint32_t> mask);
  /// The next token, if a choice or the constraint dictates it.
  std::optional<Token> forced() const;
  /// Whether the constraint lets the text end here.
  bool is_complete() const { return is_complete_; }

  /// The rules on text are checked for each token that is drawn. Checking all would cost far more.
  bool allows(Token token) const;
  /// True for a token that only spells the healed bytes again.
  bool adds_nothing(Token token) const { return is_healing() && addition_of(token).fresh.empty(); }

  /// Adds a token, or ends the text if there is none or the event has an error. Fills in the
  /// event's token, text and finish. False if the constraint refuses the token.
  [[nodiscard]] bool take(std::optional<Token> token, Event& event, std::span<char> buffer,
                          std::span<std::uint32_t> mask);
  /// Goes through the tokens that a saved text already has. Fails as `invalid_input` if this
  /// request cannot have given them.
  void replay(std::span<const Token> tokens);

 private:
  /// What a token would add to the text.
  struct Addition {
    std::string_view spelled;
    std::string_view fresh;  ///< Its end, without the healed bytes that the prompt already shows.
    text::Spacing spacing;
  };

  Addition addition_of(Token token) const;
  bool is_end(Token token) const;
  bool ends_before(std::string_view next) const;
  bool allows_any_cut(std::string_view fresh) const;
  void append(const Addition& addition);

  const Generation* generation_;
  int number_;
  int generated_ = 0;
  std::size_t text_bytes_ = 0;
  std::optional<Finish> finish_;
  text::Spacing spacing_;
  Tail tail_;
  Tail emitted_;  ///< The same, without what the stop filter holds back.
  bool has_emitted_ = false;
  StopFilter filter_;
  FirstWord first_word_;

  std::optional<int> choice_;
  std::unique_ptr<Constraint::Matcher> matcher_;
  std::optional<Token> forced_;
  bool is_complete_ = false;
};

/// The size of a constraint's mask.
inline std::size_t mask_words(int tokens) { return (std::size_t(tokens) + 31) / 32; }

}  // namespace gpt2::sampling
