#include "generate/story.hpp"

#include <algorithm>
#include <utility>

#include "files/output_file.hpp"
#include "files/text_file.hpp"
#include "system/disk.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

namespace fs = std::filesystem;

fs::path free_name() {
  for (int number = 1;; ++number) {
    fs::path path = fmt::format("story-{}.txt", number);
    if (!fs::exists(fs::symlink_status(path))) return path;
  }
}

/// What the tokenizer puts before each text, such as [CLS]. What it puts after one would end the
/// story.
std::vector<gpt2::Token> opening_tokens(const gpt2::Tokenizer& tokenizer) {
  const std::vector<gpt2::Token> bare = take(tokenizer.encode("a", {.whole_text = false}));
  std::vector<gpt2::Token> whole = take(tokenizer.encode("a"));
  whole.erase(std::search(whole.begin(), whole.end(), bare.begin(), bare.end()), whole.end());
  return whole;
}

}  // namespace

Story::Story(gpt2::Tokenizer tokenizer, bool special_tokens, std::string start)
    : tokenizer_(std::move(tokenizer)),
      options_{.special_tokens = special_tokens, .whole_text = false},
      opening_(opening_tokens(tokenizer_)),
      text_(std::move(start)) {
  match_tokens_to_text();
}

std::vector<gpt2::Token> Story::prompt() const {
  std::vector<gpt2::Token> prompt = opening_;
  prompt.insert(prompt.end(), tokens_.begin(), tokens_.end());
  return prompt;
}

void Story::add_typed(std::string_view text) { add(text, Author::person); }

void Story::add_generated(std::string_view text, std::span<const gpt2::Token> tokens,
                          std::size_t healed_tokens) {
  tokens_.resize(tokens_.size() - std::min(tokens_.size(), healed_tokens));
  tokens_.insert(tokens_.end(), tokens.begin(), tokens.end());
  add(text, Author::model);
}

void Story::undo() {
  const Passage last = passages_.back();
  undone_.push_back({text_.substr(last.offset), last.author, tokens_});
  text_.resize(last.offset);
  passages_.pop_back();
  match_tokens_to_text();
}

bool Story::redo() {
  if (undone_.empty()) return false;
  Undone& passage = undone_.back();
  passages_.push_back({text_.size(), passage.author});
  text_ += passage.text;
  tokens_ = std::move(passage.story_tokens);
  undone_.pop_back();
  return true;
}

std::optional<Story::Author> Story::last_author() const {
  if (passages_.empty()) return {};
  return passages_.back().author;
}

void Story::add(std::string_view text, Author author) {
  if (!text.empty()) {
    passages_.push_back({text_.size(), author});
    undone_.clear();
  }
  text_ += text;
  match_tokens_to_text();
}

/// Keeps the tokens that spell the start of the text, and encodes the rest. After an undo or a stop
/// string, the tokens run past the text's end.
void Story::match_tokens_to_text() {
  const auto spells_start = [&](const gpt2::Token& last) {
    return text_.starts_with(take(tokenizer_.decode({std::as_const(tokens_).data(), &last + 1})));
  };
  tokens_.erase(std::partition_point(tokens_.begin(), tokens_.end(), spells_start), tokens_.end());

  const std::size_t spelled = take(tokenizer_.decode(tokens_)).size();
  const std::vector<gpt2::Token> rest = take(tokenizer_.encode(text_.substr(spelled), options_));
  tokens_.insert(tokens_.end(), rest.begin(), rest.end());
  // SentencePiece encodes a part of a text as if it began one.
  if (take(tokenizer_.decode(tokens_)) != text_) tokens_ = take(tokenizer_.encode(text_, options_));
}

StoryFile::StoryFile(const std::optional<std::string>& path) : path_(path_of(path.value_or(""))) {
  if (path_ == "-" || (fs::exists(path_) && !fs::is_regular_file(path_))) {
    fail(ErrorCode::invalid_input, "--story must name an ordinary file, which {} is not", *path);
  }
  if (path_.empty() || !fs::exists(place_to_write(path_))) return;
  bytes_ = bytes_of(path_);
  text_ = read_text(path_.string());
}

void StoryFile::save(const std::string& text) {
  if (text != text_) save_as(path_.empty() ? free_name() : path_, text);
}

void StoryFile::save_anywhere(const std::string& text) { save_as(free_name(), text); }

void StoryFile::save_as(const fs::path& path, const std::string& text) {
  if (path != path_ && fs::exists(path)) {
    fail(ErrorCode::invalid_input, "{} exists already", path.string());
  }
  DraftFile file(path);
  file.write(text + '\n');
  if (fs::exists(path) && bytes_of(path) != bytes_) {
    fail(ErrorCode::invalid_input, "{} was changed by another program, and is left as it is",
         path.string());
  }
  file.finish();
  path_ = path;
  text_ = text;
  bytes_ = text + '\n';
}

}  // namespace cli
