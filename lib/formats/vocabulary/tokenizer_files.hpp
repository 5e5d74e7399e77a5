#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/files/source.hpp"
#include "formats/vocabulary/piece_census.hpp"
#include "formats/vocabulary/tokenizer_config.hpp"
#include "formats/vocabulary/tokenizer_json.hpp"
#include "formats/vocabulary/tokenizer_table.hpp"
#include "text/language.hpp"

namespace gpt2::formats {

/// Whether it has any of a vocabulary's files, sound or not.
bool has_vocabulary(const Folder& folder);

/// A folder's tokenizer: its files chosen, its settings read and its tables measured. Whatever is
/// missing, wrong or not supported fails as `bad_model`, naming the file.
class TokenizerFiles {
 public:
  /// `folder` must outlive it.
  explicit TokenizerFiles(const Folder& folder);

  /// The most that it holds at any moment, with `read` and its result.
  std::uint64_t memory_bound() const;

  /// The start and end tokens are the tokenizer's own, before the model's config has its say.
  text::Language read() const;

 private:
  void find_subword_files();
  void apply_config();
  void apply_bert_config();
  void choose_prefix_space();
  void measure();
  std::unique_ptr<text::Codec> read_subwords(text::Language& language) const;
  void complete(text::Lexicon& lexicon, const text::AddedTokens::Finder& find_piece,
                std::string_view own_end, text::Language& language) const;
  const Source& main_file() const;

  const Folder& folder_;
  // One of these holds the vocabulary. `pieces_` may have `table_` or `json_` beside it.
  std::optional<TokenizerTable> table_;
  std::optional<TokenizerJson> json_;
  std::unique_ptr<Source> pieces_;
  std::unique_ptr<Source> vocabulary_;  ///< With `merges_`, or else WordPiece's.
  std::unique_ptr<Source> merges_;
  std::unique_ptr<Source> characters_;
  std::unique_ptr<Source> character_table_;

  std::optional<TokenizerConfig> config_;
  PieceCensus census_;
  Pipeline pipeline_;
  text::Lexicon::Capacity capacity_;
  std::vector<text::Note> notes_;
};

}  // namespace gpt2::formats
