// BERT's tokenizer, which Chinese GPT-2 models use. Its tokens do not record where a text had
// spaces, so decoding puts them where a reader expects them.
#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "base/failure.hpp"
#include "text/lexicon.hpp"
#include "text/normalizer.hpp"
#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::text {
namespace {

/// Chinese and Japanese characters and their punctuation. Korean is written with spaces.
bool is_unspaced(char32_t code) {
  return is_within(code, {{0x2E80, 0x312F},
                          {0x3190, 0x9FFF},
                          {0xF900, 0xFAFF},
                          {0xFE10, 0xFE6F},
                          {0xFF00, 0xFF9F},
                          {0x20000, 0x3FFFF}});
}

bool joins_previous(char32_t code) {
  constexpr std::u32string_view marks = U".,!?;:%)]}'\u2019\u201D\u2014\u2026";
  return is_unspaced(code) || marks.find(code) != std::u32string_view::npos;
}

bool joins_next(char32_t code) {
  constexpr std::u32string_view marks = U"([{'\u2018\u2019\u201C\u2014";
  return is_unspaced(code) || marks.find(code) != std::u32string_view::npos;
}

class WordPiece final : public SubwordCodec {
 public:
  explicit WordPiece(Lexicon tables) : SubwordCodec(std::move(tables)) {
    for (Token token = 0; token < size(); ++token) {
      longest_bytes_ = std::max(longest_bytes_, SubwordCodec::bytes(token).size());
    }
  }

  std::string_view bytes(Token token) const noexcept override {
    const std::string_view text = SubwordCodec::bytes(token);
    if (text.size() < 2 || text.front() != ' ') return text;
    return text.substr(joins_previous(first_character(text.substr(1)).code) ? 1 : 0);
  }

  std::string_view next_bytes(Token token, Spacing& spacing) const noexcept override {
    const std::string_view text = bytes(token);
    if (text.empty()) return text;
    const bool joined = std::exchange(spacing.at_start, joins_next(last_character(text).code));
    return text.substr(joined && text.front() == ' ' ? 1 : 0);
  }

 private:
  void encode_plain(std::string_view text, bool starts_text,
                    std::vector<Token>& tokens) const override {
    split_words(lexicon()->recipe, text, starts_text, [&](std::string_view word, bool /*first*/) {
      const std::size_t first_token = tokens.size();
      if (!is_too_long(word) && append_pieces(word, tokens)) return;
      if (lexicon()->unknown == no_token) {
        fail(ErrorCode::invalid_input,
             "the text holds a word for which this model has neither tokens nor an unk_token");
      }
      tokens.resize(first_token);
      tokens.push_back(lexicon()->unknown);
    });
  }

  bool is_too_long(std::string_view word) const {
    for (int count = 0; count < lexicon()->recipe.word_characters && !word.empty(); ++count) {
      word.remove_prefix(first_character(word).size);
    }
    return !word.empty();
  }

  /// Takes the longest piece that fits, again and again. False if some part of the word has none.
  bool append_pieces(std::string_view word, std::vector<Token>& tokens) const {
    std::string spelling;
    for (std::string_view mark; !word.empty(); mark = lexicon()->recipe.continuation) {
      spelling.assign(mark).append(word.substr(0, longest_bytes_));
      std::optional<Token> piece;
      while (!(piece = lexicon()->vocabulary.find(spelling))) {
        spelling.resize(spelling.size() - last_character(spelling).size);
        if (spelling.size() <= mark.size()) return false;
      }
      tokens.push_back(*piece);
      word.remove_prefix(spelling.size() - mark.size());
    }
    return true;
  }

  std::size_t longest_bytes_ = 1;
};

}  // namespace

std::unique_ptr<Codec> make_wordpiece(Lexicon lexicon) {
  return std::make_unique<WordPiece>(std::move(lexicon));
}

}  // namespace gpt2::text
