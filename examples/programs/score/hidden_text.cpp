#include "score/hidden_text.hpp"

#include <array>

#include "terminal/console.hpp"
#include "terminal/format.hpp"

namespace cli {
namespace {

/// From the first character to the last. UTF-8 sorts as code points do.
struct Kind {
  std::string_view first;
  std::string_view last;
  const char* name;
};

constexpr std::array<Kind, 5> kinds = {{
    {"\u00A0", "\u00A0", "a no-break space"},
    {"\u202F", "\u202F", "a no-break space"},
    {"\u00AD", "\u00AD", "a soft hyphen"},
    {"\u200B", "\u200B", "a zero-width space"},
    {"\u0300", "\u036F", "an accent that is stored apart from its letter"},
}};

}  // namespace

void warn_of_hidden_characters(std::string_view text) {
  for (const Kind& kind : kinds) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      const std::string_view bytes = text.substr(at, kind.first.size());
      if (bytes < kind.first || bytes > kind.last) continue;
      say_once(Level::warning, concat("the text has ", kind.name, " at byte ", at,
                                      ", which changes its score; retype it unless it is meant"));
      break;
    }
  }
}

}  // namespace cli
