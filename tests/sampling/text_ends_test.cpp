#include "sampling/text_ends.hpp"

#include "support/test.hpp"

namespace gpt2::sampling {
namespace {

/// Asks about the place that `|` marks.
bool ends_at_mark(std::string_view text) {
  const std::size_t mark = text.find('|');
  return sentence_ends(text.substr(0, mark), text.substr(mark + 1));
}

TEST_CASE("a sentence ends after its stop and the quotes and brackets that close it") {
  for (const char* text :
       {"It fell.| Then", "Why?| \"", "No!|\n", "Mr.|\n", "So did I.| We", "He said \"go.\"| We",
        "(It fell.)| We", "“Go!”| We", "Well…| No", "It was 3.5.| Él", "好。|我", "「好。」|我"}) {
    CAPTURE(text);
    CHECK(ends_at_mark(text));
  }
}

TEST_CASE("a sentence goes on after a number's point, a title, an initial or a quoted cry") {
  for (const char* text :
       {"It was 3.|5", "Ask Mr.| Smith", "“Dr.| No", "and—Mrs.| Lee", "[Prof.| X", "by J.| Smith",
        "by É.| Zola", "the U.S.| Army", "say, e.g.| Rome", "\"Halt!\"| he", "Go.|\"", "Well.|.",
        "Well.| .", "It fell| Then", "「好。|」", "| Then", "\"| Then", "It fell.|"}) {
    CAPTURE(text);
    CHECK_FALSE(ends_at_mark(text));
  }
}

}  // namespace
}  // namespace gpt2::sampling
