// vocab.json and merges.txt, which OpenAI calls encoder.json and vocab.bpe, and WordPiece's
// vocab.txt.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "formats/encodings/json.hpp"
#include "formats/files/source.hpp"
#include "text/lexicon.hpp"

namespace gpt2::formats {

void read_vocabulary(const Source& file, text::Lexicon& lexicon);
void read_merges(const Source& file, const Source& vocabulary_file, text::Lexicon& lexicon);

/// A token's id is its line's number.
void read_wordpieces(const Source& file, text::Lexicon& lexicon);
std::size_t count_lines(const Source& file);

/// Fails if the vocabulary is empty, or shows that merges are missing. Call it last, since added
/// tokens need no merge.
void check_complete(const Source& vocabulary_file, const Source& merges_file,
                    const text::Lexicon& lexicon);

/// One entry of a vocabulary, wherever it is kept.
void add_token(std::string_view spelling, const json::Value& id, const Source& file,
               text::Lexicon& lexicon);

/// Ranks merges in the order given, wherever they are kept. The vocabulary must be whole.
class MergeReader {
 public:
  MergeReader(const Source& file, const Source& vocabulary_file, text::Lexicon& lexicon)
      : file_(file), vocabulary_file_(vocabulary_file), lexicon_(lexicon) {}

  /// Two spellings with a space between them.
  void add(std::string_view line);
  void add(std::string_view left, std::string_view right);

  /// Fails, saying that the next merge is not two tokens.
  [[noreturn]] void refuse_shape() const;

 private:
  Token token_of(std::string_view spelling) const;

  const Source& file_;
  const Source& vocabulary_file_;
  text::Lexicon& lexicon_;
  std::string joined_;
};

}  // namespace gpt2::formats
