// From a folder's files to a model's tokenizer, with its start and end tokens.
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

/// Where the location names a tokenizer's file: a view of its folder in which that file has its
/// usual name, and no other vocabulary shows. Null where it names a folder, a model's weights, or a
/// file that only accompanies those. Fails as `bad_model` on any other file.
std::shared_ptr<const Folder> with_named_tokenizer(const Location& location);

/// Reads the tokenizer, and settles the tokens that start and end a text from it and from the
/// model's generation_config.json and config.json. A token beyond the embedding's `rows` is never
/// chosen. Without `rows`, config.json gives their number.
text::Language settle_language(const TokenizerFiles& tokenizer, const Folder& model,
                               std::optional<int> rows);

}  // namespace gpt2::formats
