#include "text/words.hpp"

#include <string_view>
#include <vector>

#include "support/test.hpp"

namespace gpt2::test {
namespace {

using Words = std::vector<std::string_view>;

Words words_of(std::string_view text) {
  Words words;
  for (; !text.empty(); text.remove_prefix(words.back().size())) {
    words.push_back(text.substr(0, text::first_word_size(text)));
  }
  return words;
}

TEST_CASE("a word is a run of letters or numbers or punctuation with one space before it") {
  CHECK(words_of("GPT2 has 124M?! ...") == Words{"GPT", "2", " has", " 124", "M", "?!", " ..."});
  CHECK(words_of("日本語、٣½Ⅷé") == Words{"日本語", "、", "٣½Ⅷ", "é"});
  CHECK(words_of("e\u0301a") == Words{"e", "\u0301", "a"});
}

TEST_CASE("only the seven lower-case contractions are words and only where a word starts") {
  CHECK(words_of("'s't're've'm'll'd") == Words{"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"});
  CHECK(words_of("IT'S o'clock'sure") == Words{"IT", "'", "S", " o", "'", "clock", "'s", "ure"});
  CHECK(words_of("a 's ''s'") == Words{"a", " '", "s", " ''", "s", "'"});
}

TEST_CASE("a run of spaces leaves its last one to the next word") {
  CHECK(words_of("a   b  ") == Words{"a", "  ", " b", "  "});
  CHECK(words_of("a\n\n\nb \nc ") == Words{"a", "\n\n", "\n", "b", " ", "\n", "c", " "});
}

TEST_CASE("spaces are those of Unicode's White_Space") {
  CHECK(words_of("!\u0085\u00A0\u2028\u3000!") == Words{"!", "\u0085\u00A0\u2028", "\u3000", "!"});
  CHECK(words_of("!\x1C\x1F\u180E\u200B\uFEFF!").size() == 1);
}

TEST_CASE("bytes that are not UTF-8 count as punctuation") {
  CHECK(words_of("x \xFF!\xE6\x97y\xE6") == Words{"x", " \xFF!\xE6\x97", "y", "\xE6"});
}

}  // namespace
}  // namespace gpt2::test
