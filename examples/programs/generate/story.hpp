#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"

namespace cli {

/// A text that grows and shrinks at its end, with tokens that spell it. The model's own tokens are
/// kept: encoding their text might give others, and the engine would compute those afresh.
class Story {
 public:
  enum class Author { person, model };

  /// `start` cannot be undone.
  Story(gpt2::Tokenizer tokenizer, gpt2::EncodeOptions options, std::string start);

  void add_typed(std::string_view text);
  /// `tokens` take the place of the last `healed_tokens`.
  void add_generated(std::string_view text, std::span<const gpt2::Token> tokens,
                     std::size_t healed_tokens);
  /// Takes off the last passage, which must exist.
  void undo();
  /// Puts back the passage that was last taken off. False if there is none, or text came since.
  bool redo();

  /// Nothing if there is no passage to undo.
  std::optional<Author> last_author() const;
  const std::string& text() const { return text_; }
  const std::vector<gpt2::Token>& tokens() const { return tokens_; }

 private:
  struct Passage {
    std::size_t offset = 0;
    Author author = Author::person;
  };

  struct Undone {
    std::string text;
    Author author = Author::person;
    std::vector<gpt2::Token> story_tokens;
  };

  void add(std::string_view text, Author author);
  void match_tokens_to_text();

  gpt2::Tokenizer tokenizer_;
  gpt2::EncodeOptions options_;
  std::string text_;
  std::vector<gpt2::Token> tokens_;
  std::vector<Passage> passages_;
  std::vector<Undone> undone_;
};

}  // namespace cli
