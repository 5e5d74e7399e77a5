// Finds a model's tokenizer files, and sizes the tables before reading them.
#include "formats/vocabulary/tokenizer_files.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/failure.hpp"
#include "formats/encodings/json.hpp"
#include "formats/vocabulary/added_token_files.hpp"
#include "formats/vocabulary/bpe_table.hpp"
#include "formats/vocabulary/characters.hpp"
#include "formats/vocabulary/piece_census.hpp"
#include "formats/vocabulary/tokenizer_json.hpp"
#include "formats/vocabulary/vocabulary_files.hpp"
#include "text/bpe.hpp"
#include "text/limits.hpp"
#include "text/sentencepiece.hpp"

namespace gpt2::formats {
namespace {

using File = std::unique_ptr<Source>;

/// `pieces`, or `whole`, or `vocabulary` and `merges`. The rest may be null.
struct Files {
  File pieces;
  PieceCensus census;
  File whole;
  File vocabulary;
  File merges;
  File config;
  File special_tokens_map;
  File added_tokens;
};

File find_file(const Folder& folder, std::string_view name) {
  File file = folder.find(name);
  if (file && file->size() > text::max_file_bytes) {
    fail(ErrorCode::bad_model, "{} has {} bytes, more than the limit of {} for a tokenizer's file",
         file->name(), file->size(), text::max_file_bytes);
  }
  return file;
}

bool has_subwords(const Folder& folder) {
  constexpr std::array names = {"tokenizer.json", "vocab.json",   "merges.txt", "encoder.json",
                                "vocab.bpe",      "spiece.model", "vocab.txt"};
  return std::ranges::any_of(names, [&](const char* name) { return folder.find(name) != nullptr; });
}

File find_characters(const Folder& folder) {
  return has_subwords(folder) ? nullptr : find_file(folder, "meta.pkl");
}

[[noreturn]] void explain_missing_files(const Folder& folder) {
  if (const File file = folder.find("vocab.txt")) {
    fail(ErrorCode::bad_model,
         "{} is a WordPiece vocabulary, which is not supported; use a model with GPT-2's "
         "byte-level BPE or with SentencePiece",
         file->name());
  }
  for (const auto& [present, missing] :
       {std::pair("vocab.json", "merges.txt"), std::pair("merges.txt", "vocab.json"),
        std::pair("encoder.json", "vocab.bpe"), std::pair("vocab.bpe", "encoder.json")}) {
    if (folder.find(present)) {
      fail(ErrorCode::bad_model, "{} has {} but no {}; copy it there from the same model",
           folder.name(), present, missing);
    }
  }
  fail(ErrorCode::bad_model,
       "{} has no tokenizer: no tokenizer.json, no vocab.json with merges.txt, no encoder.json "
       "with vocab.bpe, and no spiece.model; copy them there from the model that this one was "
       "trained from",
       folder.name());
}

Files find_files(const Folder& folder) {
  Files files;
  files.config = find_file(folder, "tokenizer_config.json");
  files.special_tokens_map = find_file(folder, "special_tokens_map.json");
  files.added_tokens = find_file(folder, "added_tokens.json");
  // transformers prefers it too, so a folder whose files disagree gives the same ids there.
  files.whole = find_file(folder, "tokenizer.json");
  // Beside spiece.model, it is a translation of that, of which only the added tokens are needed.
  files.pieces = find_file(folder, "spiece.model");
  if (files.pieces) files.census = count_pieces(*files.pieces);
  if (files.pieces || files.whole) return files;
  for (const auto& [vocabulary, merges] :
       {std::pair("vocab.json", "merges.txt"), std::pair("encoder.json", "vocab.bpe")}) {
    files.vocabulary = find_file(folder, vocabulary);
    files.merges = find_file(folder, merges);
    if (files.vocabulary && files.merges) return files;
  }
  explain_missing_files(folder);
}

/// The tables never grow: they refuse a file that would overfill them. So the bound holds for any.
struct Capacities {
  text::Vocabulary::Capacity vocabulary;
  std::size_t merges = 0;
  text::AddedTokens::Capacity added;
};

std::size_t size_of(const File& file) { return file ? static_cast<std::size_t>(file->size()) : 0; }

Capacities capacities_for(const Files& files) {
  const std::size_t whole = size_of(files.whole);
  const std::size_t vocabulary = size_of(files.vocabulary);
  const std::size_t side =
      size_of(files.config) + size_of(files.special_tokens_map) + size_of(files.added_tokens);
  // The divisors are the fewest bytes that an entry takes: `"ab":1234,` in a vocabulary and
  // `a b\n` in merges; in tokenizer.json both together, or an added token with all its fields.
  // The spare entries are for the first ones, whose ids are shorter.
  const auto entries = [](std::size_t count) { return std::min(count + 1024, text::max_entries); };
  const std::size_t spellings = files.pieces ? 0 : entries(vocabulary / 10 + whole / 16);
  const std::size_t mentions = entries(side / 10 + whole / 96 + files.census.pieces / 16);
  // tokenizer.json holds a token's text twice: in the vocabulary and in its merge.
  const std::size_t spare_text_bytes = 16 << 10;
  const std::size_t added_text_bytes = side + whole / 4 + spare_text_bytes;
  // Ids may have gaps: even the smallest vocabulary may keep GPT-2's own id for the end of a text.
  const std::size_t ids = std::clamp<std::size_t>(files.census.pieces + spellings + mentions,
                                                  1 << 16, text::max_entries);
  const std::size_t text_bytes =
      files.census.text_bytes + vocabulary + whole / 2 + side + spare_text_bytes;
  return {.vocabulary = {.ids = ids, .spellings = spellings, .text_bytes = text_bytes},
          .merges = files.pieces ? 0 : entries(size_of(files.merges) / 4 + whole / 16),
          .added = {.mentions = mentions, .text_bytes = added_text_bytes}};
}

void read_settings(const Files& files, text::Lexicon& lexicon) {
  if (files.config && read_tokenizer_config(*files.config, lexicon)) return;
  if (files.special_tokens_map) read_tokenizer_config(*files.special_tokens_map, lexicon);
  if (files.added_tokens) read_added_tokens(*files.added_tokens, lexicon);
}

}  // namespace

bool has_vocabulary(const Folder& folder) {
  return has_subwords(folder) || folder.find("meta.pkl") || folder.find(bpe_table_name) ||
         folder.find(character_table_name);
}

std::unique_ptr<text::Codec> load_codec(const Folder& folder) {
  if (const File table = find_file(folder, bpe_table_name)) {
    return text::make_codec(read_bpe_table(*table));
  }
  if (const File table = find_file(folder, character_table_name)) {
    return load_character_table(*table);
  }
  if (const File characters = find_characters(folder)) return load_characters(*characters);
  const Files files = find_files(folder);
  const Capacities capacities = capacities_for(files);
  text::Lexicon empty(capacities.vocabulary, capacities.added);
  if (files.pieces) {
    return text::load_sentencepiece(read_pieces(*files.pieces, files.census), files.pieces->name(),
                                    std::move(empty), [&](text::Lexicon& lexicon) {
                                      if (files.whole)
                                        read_only_added_tokens(*files.whole, lexicon);
                                      read_settings(files, lexicon);
                                    });
  }

  text::Bpe bpe(std::move(empty), capacities.merges);
  // OpenAI's files give it no role, yet it has one.
  bpe.added.mention(bpe.end_of_text, {}, folder.name());

  if (files.whole) {
    read_tokenizer_json(*files.whole, bpe);
  } else {
    read_vocabulary(*files.vocabulary, bpe);
    read_merges(*files.merges, *files.vocabulary, bpe);
  }
  read_settings(files, bpe);
  bpe.added.settle(bpe.vocabulary, folder.name());

  check_complete(files.whole ? *files.whole : *files.vocabulary,
                 files.whole ? *files.whole : *files.merges, bpe);
  text::find_byte_tokens(bpe);
  return text::make_codec(std::move(bpe));
}

std::uint64_t codec_memory_bound(const Folder& folder) {
  if (const File table = find_file(folder, bpe_table_name)) return bpe_table_memory_bound(*table);
  if (const File table = find_file(folder, character_table_name)) {
    return character_table_memory_bound(*table);
  }
  if (const File characters = find_characters(folder)) return characters_memory_bound(*characters);
  // File names, messages, the codec itself and the few values that readers keep during a walk.
  // Reading merges.txt and checking the tables come between walks, and take less than one.
  constexpr std::uint64_t other_bytes = 256 << 10;
  const Files files = find_files(folder);
  const Capacities capacities = capacities_for(files);
  return files.census.library_bytes + text::Vocabulary::memory_bytes(capacities.vocabulary) +
         text::Merges::memory_bytes(capacities.merges) +
         text::AddedTokens::memory_bytes(capacities.added) + json::walk_bytes + other_bytes;
}

}  // namespace gpt2::formats
