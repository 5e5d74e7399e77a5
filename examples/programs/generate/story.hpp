// The story of `generate --interactive`, in memory and in its file.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gpt2/tokenizer.hpp"

namespace cli {

/// A text that grows and shrinks at its end, with tokens that spell it. It keeps the model's own
/// tokens, because encoding their text again might give others, which the prefix cache would miss.
class Story {
 public:
  enum class Author { person, model };

  /// `start` cannot be undone.
  Story(gpt2::Tokenizer tokenizer, bool special_tokens, std::string start);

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
  /// The story's tokens, after any that the tokenizer puts before each text.
  std::vector<gpt2::Token> prompt() const;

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
  std::vector<gpt2::Token> opening_;
  std::string text_;
  std::vector<gpt2::Token> tokens_;
  std::vector<Passage> passages_;
  std::vector<Undone> undone_;
};

/// Where a story is kept. The file always holds a whole version of it.
class StoryFile {
 public:
  /// Reads the file, if it exists. Without a path, the first save takes a name that is free.
  explicit StoryFile(const std::optional<std::string>& path);

  /// Does nothing if the file has this text already.
  void save(const std::string& text);
  /// Goes on in a new file. Refuses to replace another, or one that was edited meanwhile.
  void save_as(const std::filesystem::path& path, const std::string& text);
  /// Goes on in a new file of the working folder.
  void save_anywhere(const std::string& text);

  /// What the file holds.
  const std::string& text() const { return text_; }
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  std::string text_;
  std::string bytes_;  ///< As last read or written.
};

}  // namespace cli
