#include "formats/vocabulary/vocabulary_files.hpp"

#include <algorithm>
#include <vector>

#include "base/failure.hpp"
#include "formats/files/files.hpp"
#include "text/words.hpp"

namespace gpt2::formats {
namespace {

constexpr std::size_t line_chunk_bytes = 32 << 10;
constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Calls `visit` with each line, less its LF or CRLF and the file's byte-order mark.
template <class Visit>
void for_each_line(const Source& file, Visit visit) {
  std::vector<char> chunk;
  for (std::uint64_t offset = 0; offset < file.size();) {
    chunk.resize(std::min<std::uint64_t>(line_chunk_bytes, file.size() - offset));
    file.read(offset, std::as_writable_bytes(std::span(chunk)));
    std::string_view lines(chunk.data(), chunk.size());
    // A line that the chunk cuts is read again with the next.
    if (offset + lines.size() < file.size()) lines = lines.substr(0, lines.rfind('\n') + 1);
    if (lines.empty()) {
      fail(ErrorCode::bad_model, "{} holds a line longer than the limit of {} bytes", file.name(),
           line_chunk_bytes);
    }
    const bool has_mark = offset == 0 && lines.starts_with(byte_order_mark);
    offset += lines.size();
    if (has_mark) lines.remove_prefix(byte_order_mark.size());

    while (!lines.empty()) {
      std::string_view line = lines.substr(0, lines.find('\n'));
      lines.remove_prefix(std::min(line.size() + 1, lines.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);
      visit(line);
    }
  }
}

bool is_two_tokens(std::string_view bytes, const text::Vocabulary& vocabulary) {
  for (std::size_t split = 1; split < bytes.size(); ++split) {
    if (vocabulary.find_bytes(bytes.substr(0, split)) &&
        vocabulary.find_bytes(bytes.substr(split))) {
      return true;
    }
  }
  return false;
}

}  // namespace

void read_vocabulary(const Source& file, text::Lexicon& lexicon) {
  json::walk(file, [&](json::Path path, const json::Value& value) {
    if (path.size() != 1) {
      fail(ErrorCode::bad_model, "{} is not a vocabulary: it should map each token to its id",
           file.name());
    }
    add_token(path[0].key, value, file, lexicon);
  });
}

void read_merges(const Source& file, const Source& vocabulary_file, text::Lexicon& lexicon) {
  refuse_impostor(file);
  MergeReader reader(file, vocabulary_file, lexicon);
  bool first = true;
  for_each_line(file, [&](std::string_view line) {
    // Only the first line can be a header: eight of GPT-2's merges start with '#'.
    const bool header = first && line.starts_with("#version");
    first = false;
    if (!header && !line.empty()) reader.add(line);
  });
}

void read_wordpieces(const Source& file, text::Lexicon& lexicon) {
  refuse_impostor(file);
  std::int64_t id = 0;
  for_each_line(file, [&](std::string_view line) {
    lexicon.vocabulary.add_spelling(text::without_last_spaces(line), id++, file.name());
  });
}

std::size_t count_lines(const Source& file) {
  std::size_t lines = 0;
  for_each_line(file, [&](std::string_view /*line*/) { ++lines; });
  return lines;
}

// A file of merges has no count or end mark, but cutting it off leaves orphans: tokens that a merge
// could make and none does. A sound vocabulary may have a few, added by hand. So a file is refused
// only if an orphan has the id after the last merge's, or if there are very many.
void check_complete(const Source& vocabulary_file, const Source& merges_file,
                    const text::Lexicon& lexicon) {
  constexpr int max_orphans = 256;
  const text::Vocabulary& vocabulary = lexicon.vocabulary;
  std::vector<bool> merged(static_cast<std::size_t>(vocabulary.size()));
  Token last_merged = -1;
  for (const Token token : lexicon.merges.results()) {
    merged[static_cast<std::size_t>(token)] = true;
    last_merged = std::max(last_merged, token);
  }

  bool has_bytes = false;
  int orphans = 0;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view bytes = vocabulary.bytes(token);
    has_bytes = has_bytes || bytes.size() == 1;
    if (merged[static_cast<std::size_t>(token)] || lexicon.added.find(bytes) ||
        vocabulary.find_bytes(bytes) != token || !is_two_tokens(bytes, vocabulary)) {
      continue;
    }
    if (lexicon.recipe.ignore_merges) continue;
    if (last_merged < 0 || token == last_merged + 1 || ++orphans > max_orphans) {
      fail(ErrorCode::bad_model,
           "{} is cut off or from another model: none of its {} merges makes token {} of {}; "
           "download or copy it again",
           merges_file.name(), lexicon.merges.results().size(), token, vocabulary_file.name());
    }
  }
  if (!has_bytes) {
    fail(ErrorCode::bad_model, "{} is not a byte-level vocabulary: it has no token for any byte",
         vocabulary_file.name());
  }
}

void add_token(std::string_view spelling, const json::Value& id, const Source& file,
               text::Lexicon& lexicon) {
  const auto* number = std::get_if<std::int64_t>(&id);
  if (number == nullptr) {
    fail(ErrorCode::bad_model, "{} gives the token {} the id {}, which is not a whole number",
         file.name(), json::describe(spelling), json::describe(id));
  }
  lexicon.vocabulary.add_spelling(spelling, *number, file.name());
}

void MergeReader::add(std::string_view line) {
  const std::size_t space = line.find(' ');
  if (space == std::string_view::npos || space != line.rfind(' ')) refuse_shape();
  add(line.substr(0, space), line.substr(space + 1));
}

void MergeReader::add(std::string_view left, std::string_view right) {
  if (left.empty() || right.empty()) refuse_shape();
  const Token left_token = token_of(left);
  const Token right_token = token_of(right);
  joined_.assign(left).append(right);
  lexicon_.merges.add(left_token, right_token, token_of(joined_), file_.name());
}

void MergeReader::refuse_shape() const {
  fail(ErrorCode::bad_model,
       "{} is damaged or cut off: merge {} is not two tokens; download or copy it again",
       file_.name(), lexicon_.merges.results().size() + 1);
}

Token MergeReader::token_of(std::string_view spelling) const {
  const std::optional<Token> token = lexicon_.vocabulary.find(spelling);
  if (!token) {
    fail(ErrorCode::bad_model,
         "{} is cut off or from another model: merge {} needs the token {}, which {} lacks; take "
         "all the tokenizer's files from one model",
         file_.name(), lexicon_.merges.results().size() + 1, json::describe(spelling),
         vocabulary_file_.name());
  }
  return *token;
}

}  // namespace gpt2::formats
