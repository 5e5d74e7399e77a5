#include "engine/scored_words.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "text/utf8.hpp"
#include "text/words.hpp"

namespace gpt2::engine {
namespace {

/// The end of the run of characters from `at` on for which `test` gives `wanted`.
std::size_t skip_run(std::string_view text, std::size_t at, bool (*test)(char32_t), bool wanted) {
  while (at < text.size()) {
    const text::Character next = text::first_character(text.substr(at));
    if (test(next.code) != wanted) break;
    at += next.size;
  }
  return at;
}

std::size_t skip_spaces(std::string_view text, std::size_t at) {
  return skip_run(text, at, text::is_space, true);
}

/// Calls `visit(start, end)` for each run of characters between whitespace.
template <class Visit>
void for_each_word(std::string_view text, Visit visit) {
  for (std::size_t start = skip_spaces(text, 0); start < text.size();) {
    const std::size_t end = skip_run(text, start, text::is_space, false);
    visit(start, end);
    start = skip_spaces(text, end);
  }
}

/// Gives each word its tokens, in the text's order.
struct WordAdder {
  void add(std::size_t start, std::size_t end) {
    if (split_punctuation) {
      const std::string_view text = std::string_view(scores.text).substr(0, end);
      const std::size_t letters = skip_run(text, start, text::is_punctuation, true);
      std::size_t marks = end;
      while (marks > letters) {
        const text::Character last = text::last_character(text.substr(0, marks));
        if (!text::is_punctuation(last.code)) break;
        marks -= last.size;
      }
      // A token's score cannot be divided, so a mark that shares one with letters stays with them.
      if (letters < marks) {
        const std::size_t first_cut = *(std::ranges::upper_bound(scores.offsets, letters) - 1);
        if (first_cut > start) add_whole(std::exchange(start, first_cut), first_cut);
        const std::size_t last_cut = *std::ranges::lower_bound(scores.offsets, marks);
        if (last_cut < end) add_whole(std::exchange(start, last_cut), last_cut);
      }
    }
    add_whole(start, end);
  }

  void add_whole(std::size_t start, std::size_t end) {
    const std::size_t first = token;
    while (token < scores.tokens.size() && scores.offsets[token] < end) ++token;
    scores.words.push_back({start, end - start, first, token - first});
  }

  Scores& scores;
  std::size_t token;
  bool split_punctuation;
};

/// What the tokenizer makes of a text. It may change case, accents and spaces.
std::string spelling_of(std::string_view text, bool special, const sampling::Encoder& encoder) {
  std::string spelling;
  text::Spacing spacing;
  for (const Token token : encoder.encode(text, special)) {
    spelling += encoder.codec.next_bytes(token, spacing);
  }
  return spelling;
}

}  // namespace

std::string join_word_list(const ScoreRequest& request) {
  if (!request.text.empty() || !request.tokens.empty()) {
    fail(ErrorCode::invalid_input,
         "a request has `word_list` beside `text` or `tokens`; give one of them");
  }
  std::string text;
  for (const std::string& word : request.word_list) {
    if (word.empty()) continue;
    if (!text.empty() || !request.context.empty()) text += request.word_separator;
    text += word;
  }
  return text;
}

void find_words(Scores& scores, std::size_t first, bool split_punctuation) {
  // Counting first spares a book's words the copies and the slack of a vector that grows.
  std::size_t count = 0;
  for_each_word(scores.text, [&](std::size_t, std::size_t) { ++count; });
  scores.words.reserve(count);
  WordAdder adder{scores, first, split_punctuation};
  for_each_word(scores.text, [&](std::size_t start, std::size_t end) { adder.add(start, end); });
}

void find_listed_words(Scores& scores, std::size_t first, const ScoreRequest& request,
                       const sampling::Encoder& encoder) {
  const std::string_view text = scores.text;
  std::size_t at = scores.offsets[first];
  // Moves `at` over a spelling, whatever the whitespace in and before it.
  const auto pass = [&](std::string_view spelling, std::size_t index) {
    for (std::size_t i = skip_spaces(spelling, 0); i < spelling.size();) {
      at = skip_spaces(text, at);
      const std::size_t size = text::first_character(spelling.substr(i)).size;
      if (text.substr(at, size) != spelling.substr(i, size)) {
        fail(ErrorCode::invalid_input,
             "the tokenizer reads word {} differently beside its neighbours; put a space between "
             "the words",
             index + 1);
      }
      at += size;
      i = skip_spaces(spelling, i + size);
    }
  };

  const std::string separator =
      spelling_of(request.word_separator, request.special_tokens, encoder);
  bool follows_text = !request.context.empty();
  WordAdder adder{scores, first, request.split_punctuation};
  scores.words.reserve(request.word_list.size());
  for (std::size_t index = 0; index < request.word_list.size(); ++index) {
    const std::string& word = request.word_list[index];
    if (!word.empty() && std::exchange(follows_text, true)) pass(separator, index);
    const std::size_t start = skip_spaces(text, at);
    pass(spelling_of(word, request.special_tokens, encoder), index);
    adder.add(std::min(start, at), at);
    scores.list_indices.resize(scores.words.size(), index);
  }
}

}  // namespace gpt2::engine
