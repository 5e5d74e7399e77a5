#pragma once

#include <memory>

#include "formats/files/source.hpp"
#include "formats/vocabulary/pipeline.hpp"
#include "text/lexicon.hpp"

namespace gpt2::formats {

/// A tokenizer.json. A first pass reads its settings and measures its tables, and a second fills
/// them.
class TokenizerJson {
 public:
  /// `has_pieces` tells that a spiece.model lies beside it.
  TokenizerJson(std::unique_ptr<Source> file, bool has_pieces);

  /// Mentions the added tokens. Unless the model is SentencePiece, reads tokens and merges too.
  void fill(text::Lexicon& lexicon) const;

  const Source& file() const { return *file_; }

  Pipeline pipeline;
  text::Lexicon::Capacity needs;  ///< All but `vocabulary.ids`.

 private:
  std::unique_ptr<Source> file_;
  bool merges_come_first_ = false;
};

/// A file translated from a spiece.model repeats that model's normalization rules, in one string
/// that is too long for a walk. This shows the file with that string empty.
std::unique_ptr<Source> without_charsmap(std::unique_ptr<Source> file);

}  // namespace gpt2::formats
