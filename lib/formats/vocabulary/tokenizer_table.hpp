// A tokenizer as a converted file holds it: tokenizer.bin, or bpe.bin in format 1. It loads many
// times faster than JSON, and keeps the result of every choice that the source's files needed.
// docs/convert.md has the layout.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "formats/files/source.hpp"
#include "text/language.hpp"
#include "text/lexicon.hpp"

namespace gpt2::formats {

inline constexpr std::string_view tokenizer_table_name = "tokenizer.bin";
inline constexpr std::string_view bpe_table_name = "bpe.bin";

/// The language's codec must have a lexicon.
std::string write_tokenizer_table(const text::Language& language);

class TokenizerTable {
 public:
  /// `version` is the converted file's. These fail as `bad_model`.
  TokenizerTable(std::unique_ptr<Source> file, int version);
  /// Returns what a codec is made from, and sets the other fields of `language`.
  text::Lexicon read(text::Language& language) const;

  /// The most that `read` holds.
  std::uint64_t memory_bound() const;
  const std::string& name() const { return file_->name(); }

  text::Recipe recipe;

 private:
  std::unique_ptr<Source> file_;
  int version_;
  text::Lexicon::Capacity capacity_;
  std::uint64_t tables_offset_ = 0;
};

}  // namespace gpt2::formats
