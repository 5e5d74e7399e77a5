// spiece.model is a protocol buffer whose fields are all messages: a key, a length, the bytes.
#include "formats/vocabulary/piece_census.hpp"

#include <cstring>
#include <span>
#include <vector>

#include "base/failure.hpp"
#include "formats/files/cursor.hpp"
#include "formats/files/files.hpp"
#include "text/codec.hpp"

namespace gpt2::formats {
namespace {

// A normalizer's table has a trie's size in 4 bytes, the trie, and then the replacements, each
// ended by a zero.

/// The trie is a double array, in which a node's children lie at its base XOR their bytes.
constexpr std::size_t block_units = 256;
/// The library has room for this many rules that match at one place.
constexpr int max_matches = 32;
constexpr int max_rule_bytes = 256;

struct Unit {
  std::uint32_t bits;

  bool is_value() const { return bits >> 31U != 0; }
  std::uint32_t value() const { return bits & 0x7FFFFFFFU; }
  std::uint32_t byte() const { return bits & 0xFFU; }
  bool ends_rule() const { return (bits & 0x100U) != 0; }
  std::uint32_t offset() const { return bits >> 10U << ((bits & 0x200U) != 0 ? 8U : 0U); }
};

std::uint32_t word_at(std::span<const std::uint8_t> bytes, std::size_t index) {
  std::uint32_t word = 0;
  std::memcpy(&word, &bytes[4 * index], sizeof word);
  return word;
}

/// Bounds the rules that can match along any one path. Each round looks one byte deeper.
bool has_few_matches(std::span<const std::uint8_t> trie) {
  std::vector<std::uint8_t> below(trie.size() / 4);
  for (int round = 0; round <= max_rule_bytes; ++round) {
    bool grew = false;
    for (std::size_t i = 0; i < below.size(); ++i) {
      const Unit unit{word_at(trie, i)};
      if (unit.is_value()) continue;
      const int matches = below[i ^ unit.offset()] + int{unit.ends_rule()};
      if (matches > max_matches) return false;
      std::uint8_t& known = below[i ^ unit.byte()];
      if (matches <= known) continue;
      known = static_cast<std::uint8_t>(matches);
      grew = true;
    }
    if (!grew) return true;
  }
  return false;
}

/// Whether a normalizer's table is safe to search. SentencePiece follows its offsets unchecked, so
/// a damaged one would end the host at some later prompt.
bool are_sound_rules(std::span<const std::uint8_t> table) {
  if (table.empty()) return true;
  if (table.size() <= 4 || table.back() != 0) return false;
  const std::size_t trie_bytes = word_at(table, 0);
  const auto rest = table.subspan(4);
  if (trie_bytes == 0 || trie_bytes % (4 * block_units) != 0 || trie_bytes >= rest.size()) {
    return false;
  }

  const auto trie = rest.first(trie_bytes);
  for (std::size_t i = 0; i < trie_bytes / 4; ++i) {
    const Unit unit{word_at(trie, i)};
    // A search starts at the first unit, even if that is marked as a value.
    if (unit.is_value() && i > 0) continue;
    const std::size_t base = i ^ unit.offset();
    if (base >= trie_bytes / 4) return false;
    if (unit.ends_rule() && Unit{word_at(trie, base)}.value() >= rest.size() - trie_bytes) {
      return false;
    }
  }
  return has_few_matches(trie);
}

constexpr std::uint64_t piece_key = 1 << 3 | 2;
constexpr std::uint64_t normalizer_key = 3 << 3 | 2;
constexpr std::uint64_t denormalizer_key = 5 << 3 | 2;
constexpr std::uint64_t rules_key = 2 << 3 | 2;
/// A piece's message holds its text, and at most this much more.
constexpr std::uint64_t piece_framing_bytes = 16;
/// Settings alone are shorter than this, and any table of rules is longer.
constexpr std::uint64_t least_rules_bytes = 1024;

[[noreturn]] void refuse_pieces(const Source& file) {
  fail(ErrorCode::bad_model,
       "{} is cut off, or is no SentencePiece model; download or copy it again", file.name());
}

std::uint64_t read_key(Cursor& cursor) {
  const std::uint64_t key = cursor.varint();
  // The library would drop the high bits, and see another field.
  if (key >> 32U != 0) refuse_pieces(cursor.source());
  return key;
}

Cursor read_bytes(Cursor& cursor) {
  const std::uint64_t bytes = cursor.varint();
  if (bytes > cursor.left()) refuse_pieces(cursor.source());
  return cursor.part(bytes);
}

/// A normalizer's message has numbers and texts, among them its table of rules.
void check_normalizer(Cursor message) {
  const Source& file = message.source();
  while (message.left() > 0) {
    const std::uint64_t key = read_key(message);
    if (key % 8 == 0) {
      message.varint();
      continue;
    }
    if (key % 8 != 2) refuse_pieces(file);
    const Cursor field = read_bytes(message);
    if (key != rules_key) continue;
    std::vector<std::uint8_t> table(field.left());
    file.read(field.offset(), std::as_writable_bytes(std::span(table)));
    if (are_sound_rules(table)) continue;
    fail(ErrorCode::bad_model,
         "{} is damaged: its normalization rules are unsound; download or copy it again",
         file.name());
  }
}

}  // namespace

PieceCensus count_pieces(const Source& file) {
  refuse_impostor(file);
  PieceCensus census;
  std::uint64_t normalizer_bytes = 0;
  for (Cursor cursor(file); cursor.left() > 0;) {
    const std::uint64_t key = read_key(cursor);
    if (key % 8 != 2) refuse_pieces(file);
    const Cursor field = read_bytes(cursor);
    const std::uint64_t bytes = field.left();
    if (key == normalizer_key) normalizer_bytes += bytes;
    if (key == denormalizer_key && bytes >= least_rules_bytes) {
      fail(ErrorCode::bad_model,
           "{} has denormalization rules, which are not supported, since text is streamed; use a "
           "model without them",
           file.name());
    }
    if (key == normalizer_key || key == denormalizer_key) check_normalizer(field);
    if (key != piece_key) continue;
    census.text_bytes += bytes;
    if (++census.pieces > text::max_entries ||
        bytes > text::max_token_bytes + piece_framing_bytes) {
      fail(ErrorCode::bad_model, "{} is beyond the limit of {} pieces of {} bytes", file.name(),
           text::max_entries, text::max_token_bytes);
    }
  }
  // Every model has a normalizer after its pieces, so a file without one was cut off.
  if (census.pieces == 0 || normalizer_bytes == 0) refuse_pieces(file);

  // The normalizer's table is only copied. Of the rest, the library makes an object for each piece,
  // and a trie with a node for each byte, in arrays that double. Real models take half of this.
  census.library_bytes = (512 << 10) + 4 * normalizer_bytes + 128 * census.pieces +
                         28 * (file.size() - normalizer_bytes);
  return census;
}

std::string read_pieces(const Source& file, const PieceCensus& census) {
  // The library's parser can end the process when an allocation fails, so a shortage must show
  // here.
  ::operator delete(::operator new(census.library_bytes));

  std::string bytes(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace gpt2::formats
