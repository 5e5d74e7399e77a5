#include "score/texts.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "flags/setting.hpp"
#include "terminal/console.hpp"
#include "terminal/failure.hpp"

namespace cli {
namespace {

/// A range of characters that look like others, or like nothing. UTF-8 sorts as code points do.
struct Lookalike {
  std::string_view first;
  std::string_view last;
  const char* name;
};

constexpr std::array<Lookalike, 5> lookalikes = {{
    {"\u00A0", "\u00A0", "a no-break space"},
    {"\u202F", "\u202F", "a no-break space"},
    {"\u00AD", "\u00AD", "a soft hyphen"},
    {"\u200B", "\u200B", "a zero-width space"},
    {"\u0300", "\u036F", "an accent that is stored apart from its letter"},
}};

/// They are still scored, since they may be what is being studied. `text` starts at byte `start`.
void warn_of_lookalikes(std::string_view text, std::size_t start) {
  for (const Lookalike& kind : lookalikes) {
    for (std::size_t at = 0; at < text.size(); ++at) {
      if (static_cast<unsigned char>(text[at]) < 0xC0) continue;
      const std::string_view bytes = text.substr(at, kind.first.size());
      if (bytes < kind.first || bytes > kind.last) continue;
      say_once(Level::warning, fmt::format("the text has {} at byte {}, which changes its score; "
                                           "retype it unless it is meant",
                                           kind.name, start + at));
      break;
    }
  }
}

void warn_of_text(const gpt2::ScoreRequest& request) {
  for (const std::string& word : request.word_list) warn_of_lookalikes(word, 0);
  if (request.text.empty() && request.tokens.empty() && request.word_list.empty()) {
    say_once(Level::warning, "the text is empty");
  }
  if (request.text.ends_with(' ')) {
    say_once(Level::warning, "the text ends in a space, which is scored as a token of its own");
  }
  warn_of_lookalikes(request.context, 0);
  warn_of_lookalikes(request.text, request.context.size());
}

}  // namespace

gpt2::ScoreRequest request_for(std::string text, const TextFlags& flags) {
  gpt2::ScoreRequest request = flags.request;
  request.text = std::move(text);
  request.context = flags.context.value_or("");
  if (flags.context == "") request.bos = true;
  warn_of_text(request);
  return request;
}

gpt2::ScoreRequest request_for(const BatchLine& line, const TextFlags& flags) {
  gpt2::ScoreRequest request = flags.request;
  request.context = flags.context.value_or("");
  Settings settings = settings_of(request);
  settings.insert(settings.end(), {{"text", &request.text},
                                   {"tokens", &request.tokens},
                                   {"context", &request.context},
                                   {"continuation", &request.text}});
  const std::vector<std::string> unknown = line.read(settings);
  request.word_list = line.words;
  request.word_separator = flags.separator;
  if (line.words.empty() &&
      int{line.has("text")} + int{line.has("tokens")} + int{line.has("continuation")} != 1) {
    fail(ErrorCode::invalid_input,
         R"(give either "text", "tokens", or "context" and "continuation")");
  }
  // Data sets have keys of their own, so an unknown key is not an error.
  for (const std::string& key : unknown) {
    say_once(Level::warning, fmt::format(R"(the key "{}" is ignored)", key));
  }

  // Every token of a continuation needs a score, so the start token stands for an empty context.
  const bool continues = flags.context || line.has("context") || line.has("continuation");
  if (continues && request.context.empty() && !line.has("bos")) request.bos = true;
  // Cells have lost the spaces around them.
  if (flags.columns.context && !request.context.empty() && !request.text.empty()) {
    request.text.insert(0, flags.separator);
  }
  warn_of_text(request);
  return request;
}

void warn_of_single_words(const std::deque<BatchLine>& rows, const TextFlags& flags) {
  const StimulusColumns& columns = flags.columns;
  if (columns.texts.empty() || columns.context || !columns.join_by.empty()) return;
  const auto words = std::count_if(rows.begin(), rows.end(), [](const BatchLine& row) {
    // A sentence in Chinese has no spaces either, but it is longer than a word.
    constexpr std::size_t most_bytes = 20;
    const std::string text = row.has("text") ? string_of(row.fields.at("text")) : "";
    return !text.empty() && text.size() <= most_bytes &&
           text.find_first_of(" \n") == std::string::npos;
  });
  if (words < 3 || 5 * words < 4 * std::ssize(rows)) return;
  say(Level::warning,
      "the table seems to have a word on each row, and each is scored alone, without the words "
      "before it; to join them, give --join-by with the column that says which text a row is in");
}

}  // namespace cli
