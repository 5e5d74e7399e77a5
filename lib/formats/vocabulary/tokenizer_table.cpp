#include "formats/vocabulary/tokenizer_table.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "formats/files/cursor.hpp"

namespace gpt2::formats {
namespace {

using text::Recipe;
using Mention = text::AddedTokens::Mention;
using TextSize = std::uint16_t;

/// A token's form lies in its size, above this many bits.
constexpr int size_bits = 14;
constexpr std::size_t table_buffer_bytes = 16 << 10;

struct TableCounts {
  std::uint32_t tokens;
  std::uint32_t merges;
  std::uint32_t added;
};

/// The first is the lowest bit.
std::uint8_t pack_flags(std::initializer_list<bool> flags) {
  unsigned packed = 0;
  unsigned bit = 0;
  for (const bool flag : flags) packed |= unsigned{flag} << bit++;
  return static_cast<std::uint8_t>(packed);
}

void unpack_flags(unsigned packed, std::initializer_list<bool*> flags) {
  for (bool* flag : flags) *flag = (std::exchange(packed, packed >> 1U) & 1U) != 0;
}

class TableWriter {
 public:
  template <class Value>
  void put(const Value& value) {
    bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
  }

  void put_text(std::string_view content, unsigned form = 0) {
    put(static_cast<TextSize>(content.size() | form << size_bits));
    bytes += content;
  }

  template <class Value>
  void put_list(const std::vector<Value>& values) {
    put(static_cast<TextSize>(values.size()));
    for (const Value& value : values) put(value);
  }

  void put_recipe(const Recipe& recipe) {
    put(recipe.model);
    put(recipe.prefix_space);
    put(pack_flags({recipe.splits_words, recipe.split_special_tokens, recipe.fuse_unknown,
                    recipe.byte_fallback, recipe.ignore_merges}));
    put(static_cast<TextSize>(recipe.word_characters));
    put_text(recipe.continuation);
    put_list(recipe.splits);
    put(static_cast<TextSize>(recipe.normalizer.size()));
    for (const text::Normalization& step : recipe.normalizer) {
      put(step.kind);
      put_text(step.from);
      put_text(step.to);
    }
  }

  std::string bytes;
};

/// A `Cursor` reads a byte at a time, which would take longer than all the rest.
class TableReader {
 public:
  TableReader(const Source& file, std::uint64_t offset) : file_(file), end_(offset) {}

  std::uint64_t offset() const { return end_ - rest_.size(); }

  template <class Value>
  Value take() {
    Value value;
    std::memcpy(&value, take_bytes(sizeof value).data(), sizeof value);
    return value;
  }

  template <class Value>
  Value take_up_to(Value last) {
    const auto value = take<Value>();
    if (value > last) fail_damaged(file_, "it has a setting that is out of range");
    return value;
  }

  /// Valid until the next call.
  std::string_view take_text(std::size_t most) { return take_bytes(take_up_to(TextSize(most))); }

  text::Vocabulary::Key take_key() {
    const unsigned size = take_up_to<TextSize>(2 << size_bits | text::max_token_bytes);
    return {take_bytes(size % (1 << size_bits)), text::Vocabulary::Form(size >> size_bits)};
  }

  Token take_token(Token lowest, std::size_t tokens) {
    const auto token = take<Token>();
    if (token < lowest || token >= static_cast<Token>(tokens)) {
      fail_damaged(file_, "it names a token that it does not have");
    }
    return token;
  }

  std::vector<Token> take_tokens(std::size_t most, std::size_t tokens) {
    std::vector<Token> list(take_up_to(TextSize(most)));
    for (Token& token : list) token = take_token(0, tokens);
    return list;
  }

  Recipe take_recipe() {
    Recipe recipe;
    recipe.model = take_up_to(Recipe::Model::sentencepiece);
    recipe.prefix_space = take_up_to(Recipe::Prefix::first);
    unpack_flags(take<std::uint8_t>(),
                 {&recipe.splits_words, &recipe.split_special_tokens, &recipe.fuse_unknown,
                  &recipe.byte_fallback, &recipe.ignore_merges});
    recipe.word_characters = take_up_to<TextSize>(Recipe::max_word_characters);
    recipe.continuation = take_text(Recipe::max_text_bytes);
    recipe.splits.resize(take_up_to<TextSize>(Recipe::max_steps));
    for (text::Split& split : recipe.splits) split = take_up_to(text::Split::metaspace);
    recipe.normalizer.resize(take_up_to<TextSize>(Recipe::max_steps));
    for (text::Normalization& step : recipe.normalizer) {
      step.kind = take_up_to(text::Normalization::Kind::clean_gpt_sw3);
      step.from = take_text(Recipe::max_text_bytes);
      step.to = take_text(Recipe::max_text_bytes);
    }
    return recipe;
  }

 private:
  std::string_view take_bytes(std::size_t size) {
    if (size > rest_.size()) {
      const std::uint64_t start = offset();
      buffer_.resize(std::min<std::uint64_t>(table_buffer_bytes, file_.size() - start));
      if (size > buffer_.size()) fail_damaged(file_, "it ends too soon");
      file_.read(start, std::as_writable_bytes(std::span(buffer_)));
      end_ = start + buffer_.size();
      rest_ = buffer_;
    }
    return std::exchange(rest_, rest_.substr(size)).substr(0, size);
  }

  const Source& file_;
  std::uint64_t end_;
  std::string buffer_;
  std::string_view rest_;
};

}  // namespace

std::string write_tokenizer_table(const text::Language& language) {
  const text::Lexicon& lexicon = *language.codec->lexicon();
  const std::vector<text::Merges::Merge> merges = lexicon.merges.list();
  TableWriter added;
  std::uint32_t added_count = 0;
  lexicon.added.list([&](std::string_view content, const Mention& token) {
    ++added_count;
    added.put(static_cast<Token>(token.id));
    added.put(pack_flags(
        {token.special, token.lstrip, token.rstrip, token.single_word, token.normalized == true}));
    added.put_text(content);
  });

  TableWriter table;
  table.put(TableCounts{static_cast<std::uint32_t>(lexicon.vocabulary.size()),
                        static_cast<std::uint32_t>(merges.size()), added_count});
  table.put_recipe(lexicon.recipe);
  table.put(lexicon.byte_tokens);
  for (const text::Merges::Merge& merge : merges) table.put(merge);
  for (Token token = 0; token < lexicon.vocabulary.size(); ++token) {
    const text::Vocabulary::Key key = lexicon.vocabulary.key(token);
    table.put_text(key.bytes, static_cast<unsigned>(key.form));
  }
  table.bytes += added.bytes;
  table.put(lexicon.unknown);
  table.put(language.start_token.value_or(text::no_token));
  table.put_list(language.end_tokens);
  table.put_list(language.prefix);
  table.put_list(language.suffix);
  return std::move(table.bytes);
}

TokenizerTable::TokenizerTable(std::unique_ptr<Source> file, int version)
    : file_(std::move(file)), version_(version) {
  TableReader reader(*file_, 0);
  const auto counts = reader.take<TableCounts>();
  if (version > 1) {
    recipe = reader.take_recipe();
  } else if (reader.take<std::uint32_t>() != 0) {
    recipe.prefix_space = Recipe::Prefix::all;
  }
  tables_offset_ = reader.offset();

  const std::uint64_t fixed_bytes =
      std::uint64_t{counts.merges} * sizeof(text::Merges::Merge) +
      (std::uint64_t{counts.tokens} + counts.added) * sizeof(TextSize);
  if (std::max({counts.tokens, counts.merges, counts.added}) > text::max_entries ||
      fixed_bytes > file_->size()) {
    fail_damaged(*file_, "its counts do not fit its size");
  }
  const std::size_t text_bytes = file_->size() - fixed_bytes;
  const bool looks_up = recipe.ignore_merges || recipe.model == Recipe::Model::metaspace_bpe ||
                        recipe.model == Recipe::Model::wordpiece;
  capacity_ = {.vocabulary = {.ids = counts.tokens,
                              .spellings = looks_up ? counts.tokens : 0,
                              .text_bytes = text_bytes},
               .merges = counts.merges,
               .added = {.mentions = counts.added,
                         .text_bytes = std::min(text_bytes, counts.added * text::max_token_bytes)}};
}

text::Lexicon TokenizerTable::read(text::Language& language) const {
  text::Lexicon lexicon(recipe, capacity_);
  TableReader reader(*file_, tables_offset_);
  const std::size_t tokens = capacity_.vocabulary.ids;
  for (Token& token : lexicon.byte_tokens) token = reader.take_token(text::no_token, tokens);
  for (std::size_t rank = 0; rank < capacity_.merges; ++rank) {
    const Token left = reader.take_token(0, tokens);
    const Token right = reader.take_token(0, tokens);
    lexicon.merges.add(left, right, reader.take_token(0, tokens), name());
  }
  for (std::size_t token = 0; token < tokens; ++token) {
    lexicon.vocabulary.add_key(reader.take_key(), static_cast<std::int64_t>(token), name());
  }
  for (std::size_t i = 0; i < capacity_.added.mentions; ++i) {
    Mention token{.id = reader.take_token(0, tokens), .normalized = false};
    unpack_flags(reader.take<std::uint8_t>(), {&token.special, &token.lstrip, &token.rstrip,
                                               &token.single_word, &*token.normalized});
    lexicon.added.mention(reader.take_text(text::max_token_bytes), token, name());
  }
  lexicon.added.settle_as_mentioned();

  if (version_ == 1) {
    if (const auto end = lexicon.added.find(reader.take_text(text::max_token_bytes))) {
      language.end_tokens = {*end};
    }
    return lexicon;
  }
  lexicon.unknown = reader.take_token(text::no_token, tokens);
  if (const Token start = reader.take_token(text::no_token, tokens); start != text::no_token) {
    language.start_token = start;
  }
  language.end_tokens = reader.take_tokens(text::max_end_tokens, tokens);
  language.prefix = reader.take_tokens(text::max_affix_tokens, tokens);
  language.suffix = reader.take_tokens(text::max_affix_tokens, tokens);
  return lexicon;
}

std::uint64_t TokenizerTable::memory_bound() const {
  return text::Lexicon::memory_bytes(capacity_) + table_buffer_bytes;
}

}  // namespace gpt2::formats
