#include "formats/vocabulary/bpe_table.hpp"

#include <algorithm>
#include <cstring>

#include "formats/files/cursor.hpp"
#include "text/limits.hpp"

namespace gpt2::formats {
namespace {

using Mention = text::AddedTokens::Mention;
using Size = std::uint16_t;

struct Header {
  std::uint32_t tokens;
  std::uint32_t merges;
  std::uint32_t added;
  std::uint32_t add_prefix_space;
};

enum Flag : std::uint8_t { special = 1, lstrip = 2, rstrip = 4, single_word = 8, normalized = 16 };

std::uint8_t flags_of(const Mention& token) {
  return (token.special ? special : 0) | (token.lstrip ? lstrip : 0) | (token.rstrip ? rstrip : 0) |
         (token.single_word ? single_word : 0) | (token.normalized == true ? normalized : 0);
}

Mention mention_of(Token id, std::uint8_t flags) {
  return {.id = id,
          .origin = text::AddedTokens::Origin::tokenizer_json,
          .special = (flags & special) != 0,
          .lstrip = (flags & lstrip) != 0,
          .rstrip = (flags & rstrip) != 0,
          .single_word = (flags & single_word) != 0,
          .normalized = (flags & normalized) != 0};
}

template <class Value>
void put(std::string& file, const Value& value) {
  file.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_text(std::string& file, std::string_view text) {
  put(file, static_cast<Size>(text.size()));
  file += text;
}

/// Holds the whole file: a `Cursor` would take longer than all the rest.
class TableReader {
 public:
  explicit TableReader(const Source& file) : file_(file), bytes_(file.size(), '\0'), rest_(bytes_) {
    file.read(0, std::as_writable_bytes(std::span(bytes_)));
  }

  template <class Value>
  Value take() {
    Value value;
    std::memcpy(&value, take_bytes(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view take_text() { return take_bytes(take<Size>()); }

  Token take_token(Token lowest, std::uint32_t tokens) {
    const auto token = take<Token>();
    if (token < lowest || token >= static_cast<Token>(tokens)) {
      fail_damaged(file_, "it names a token that it does not have");
    }
    return token;
  }

 private:
  std::string_view take_bytes(std::size_t size) {
    if (size > rest_.size()) fail_damaged(file_, "it ends too soon");
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  const Source& file_;
  std::string bytes_;
  std::string_view rest_;
};

struct TableCapacities {
  text::Vocabulary::Capacity vocabulary;
  std::size_t merges;
  text::AddedTokens::Capacity added;
};

TableCapacities capacities_of(const Source& file) {
  Header header{};
  require_bytes(file, 0, sizeof header);
  file.read(0, std::as_writable_bytes(std::span(&header, 1)));
  const std::uint64_t fixed_bytes = std::uint64_t{header.merges} * sizeof(text::Merges::Merge) +
                                    (std::uint64_t{header.tokens} + header.added) * sizeof(Size);
  if (std::max({header.tokens, header.merges, header.added}) > text::max_entries ||
      fixed_bytes > file.size()) {
    fail_damaged(file, "its counts do not fit its size");
  }
  const std::size_t text_bytes = file.size() - fixed_bytes;
  return {.vocabulary = {.ids = header.tokens, .text_bytes = text_bytes},
          .merges = header.merges,
          .added = {.mentions = header.added,
                    .text_bytes = std::min(text_bytes, header.added * text::max_token_bytes)}};
}

}  // namespace

std::string write_bpe_table(const text::Bpe& bpe) {
  const std::vector<text::Merges::Merge> merges = bpe.merges.list();
  std::string added;
  std::uint32_t added_count = 0;
  bpe.added.list([&](std::string_view text, const Mention& token) {
    ++added_count;
    put(added, static_cast<Token>(token.id));
    put(added, flags_of(token));
    put_text(added, text);
  });

  std::string file;
  put(file, Header{static_cast<std::uint32_t>(bpe.vocabulary.size()),
                   static_cast<std::uint32_t>(merges.size()), added_count, bpe.add_prefix_space});
  put(file, bpe.byte_tokens);
  for (const text::Merges::Merge& merge : merges) put(file, merge);
  for (Token token = 0; token < bpe.vocabulary.size(); ++token) {
    put_text(file, bpe.vocabulary.bytes(token));
  }
  file += added;
  put_text(file, bpe.end_of_text);
  return file;
}

text::Bpe read_bpe_table(const Source& file) {
  const TableCapacities capacities = capacities_of(file);
  text::Bpe bpe(text::Lexicon(capacities.vocabulary, capacities.added), capacities.merges);
  TableReader reader(file);
  const auto header = reader.take<Header>();
  bpe.add_prefix_space = header.add_prefix_space != 0;
  for (Token& token : bpe.byte_tokens) token = reader.take_token(text::no_token, header.tokens);

  for (std::uint32_t rank = 0; rank < header.merges; ++rank) {
    const Token left = reader.take_token(0, header.tokens);
    const Token right = reader.take_token(0, header.tokens);
    bpe.merges.add(left, right, reader.take_token(0, header.tokens), file.name());
  }
  for (std::uint32_t token = 0; token < header.tokens; ++token) {
    bpe.vocabulary.add_text(reader.take_text(), token, file.name());
  }
  for (std::uint32_t i = 0; i < header.added; ++i) {
    const Token id = reader.take_token(0, header.tokens);
    const auto flags = reader.take<std::uint8_t>();
    bpe.added.mention(reader.take_text(), mention_of(id, flags), file.name());
  }
  bpe.added.settle_as_mentioned();
  bpe.end_of_text = reader.take_text();
  return bpe;
}

std::uint64_t bpe_table_memory_bound(const Source& file) {
  constexpr std::uint64_t names_and_messages_bytes = 128 << 10;
  const TableCapacities capacities = capacities_of(file);
  return file.size() + text::Vocabulary::memory_bytes(capacities.vocabulary) +
         text::Merges::memory_bytes(capacities.merges) +
         text::AddedTokens::memory_bytes(capacities.added) + names_and_messages_bytes;
}

}  // namespace gpt2::formats
