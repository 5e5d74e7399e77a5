#include "sampling/word_ban.hpp"

#include "support/test.hpp"

namespace gpt2::sampling {
namespace {

/// Whether the text trips the ban, which must not depend on where it is cut into two tokens.
bool trips(const std::string& word, const std::string& text) {
  const WordBan ban({&word, 1});
  const bool whole = ban.completes("", text);
  for (std::size_t cut = 0; whole && cut < text.size(); ++cut) {
    CAPTURE(word, text, cut);
    const std::string before = text.substr(0, cut);
    CHECK((ban.completes("", before) || ban.completes(before, text.substr(cut))));
  }
  return whole;
}

TEST_CASE("a ban is of the whole word") {
  for (const char* text : {"cat", "a cat.", "(cat)", "a cat's", "bob-cat", "a\ncat\n"}) {
    CHECK(trips("cat", text));
  }
  for (const char* text : {"cats", "bobcat", "cat9", "caté", "écat", "ca t", "cat\u0301"}) {
    CHECK_FALSE(trips("cat", text));
  }
  CHECK(trips(" cat ", "cat"));
  CHECK(trips("?!", "what?!now"));
}

TEST_CASE("a ban holds in any case, and with either apostrophe") {
  CHECK(trips("cat", "CaT"));
  CHECK(trips("ÉTÉ", "un été"));
  CHECK(trips("ΛΌΓΟΣ", "λόγος"));
  CHECK(trips("don't", "Don’t"));
}

TEST_CASE("a ban finds a phrase, and a word in a script without spaces") {
  CHECK(trips("New York", "in new york today"));
  CHECK_FALSE(trips("New York", "a New Yorker"));
  CHECK(trips("猫", "我的猫很好"));
}

TEST_CASE("a ban sees back as far as its longest word and the character before it") {
  std::string word;
  for (std::size_t i = 0; i < WordBan::max_characters; ++i) word += "𐐨";  // Four bytes.
  CHECK(trips(word, std::string(500, 'x') + " " + word));
  CHECK_FALSE(WordBan({&word, 1}).completes(word, "𐐨"));
}

TEST_CASE("a banned word that is already written blocks nothing after it") {
  const std::string word = "cat";
  CHECK_FALSE(WordBan({&word, 1}).completes("a cat", " sat"));
}

}  // namespace
}  // namespace gpt2::sampling
