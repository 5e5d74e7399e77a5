// spiece.model is a protocol buffer whose fields are all messages: a key, a length, the bytes.
#include "formats/vocabulary/piece_census.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "base/failure.hpp"
#include "formats/files/impostor.hpp"
#include "formats/vocabulary/piece_rules.hpp"
#include "text/codec.hpp"
#include "text/limits.hpp"

namespace gpt2::formats {
namespace {

constexpr std::uint64_t piece_key = 1 << 3 | 2;
constexpr std::uint64_t normalizer_key = 3 << 3 | 2;
constexpr std::uint64_t denormalizer_key = 5 << 3 | 2;
constexpr std::uint64_t rules_key = 2 << 3 | 2;
/// A piece's message holds its text, and at most this much more.
constexpr std::uint64_t piece_framing_bytes = 16;
/// Settings alone are shorter than this, and any table of rules is longer.
constexpr std::uint64_t least_rules_bytes = 1024;

class ProtoCursor {
 public:
  explicit ProtoCursor(const Source& file) : file_(file) {}

  bool at_end() const { return position_ == file_.size(); }

  std::uint64_t position() const { return position_; }

  std::uint64_t key() {
    const std::uint64_t value = number();
    // The library would drop the high bits, and see another field.
    if (value >> 32U != 0) refuse();
    return value;
  }

  std::uint64_t number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const std::uint64_t byte = next_byte();
      value |= (byte & 0x7FU) << shift;
      if (byte < 0x80) return value;
    }
    refuse();
  }

  void skip(std::uint64_t bytes) {
    if (bytes > file_.size() - position_) refuse();
    position_ += bytes;
  }

  [[noreturn]] void refuse() const {
    fail(ErrorCode::bad_model,
         "{} is cut off, or is no SentencePiece model; download or copy it again", file_.name());
  }

 private:
  std::uint8_t next_byte() {
    if (at_end()) refuse();
    if (position_ >= end_) {
      start_ = position_;
      end_ = std::min(start_ + buffer_.size(), file_.size());
      file_.read(start_, std::as_writable_bytes(std::span(buffer_).first(end_ - start_)));
    }
    return buffer_[position_++ - start_];
  }

  const Source& file_;
  std::array<std::uint8_t, 8192> buffer_ = {};
  std::uint64_t start_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t position_ = 0;
};

/// A normalizer's message has numbers and texts, among them its table of rules.
void check_normalizer(const Source& file, std::uint64_t start, std::uint64_t end) {
  ProtoCursor cursor(file);
  for (cursor.skip(start); cursor.position() < end;) {
    const std::uint64_t key = cursor.key();
    if (key % 8 != 0 && key % 8 != 2) cursor.refuse();
    const std::uint64_t number = cursor.number();
    if (key % 8 == 2) cursor.skip(number);
    if (key != rules_key) continue;
    std::vector<std::uint8_t> table(number);
    file.read(cursor.position() - number, std::as_writable_bytes(std::span(table)));
    if (are_sound_rules(table)) continue;
    fail(ErrorCode::bad_model,
         "{} is damaged: its normalization rules are unsound; download or copy it again",
         file.name());
  }
  if (cursor.position() != end) cursor.refuse();
}

}  // namespace

PieceCensus count_pieces(const Source& file) {
  refuse_impostor(file);
  PieceCensus census;
  std::uint64_t normalizer_bytes = 0;
  for (ProtoCursor cursor(file); !cursor.at_end();) {
    const std::uint64_t key = cursor.key();
    if (key % 8 != 2) cursor.refuse();
    const std::uint64_t bytes = cursor.number();
    cursor.skip(bytes);
    if (key == normalizer_key) normalizer_bytes += bytes;
    if (key == denormalizer_key && bytes >= least_rules_bytes) {
      fail(ErrorCode::bad_model,
           "{} has denormalization rules, which are not supported, since text is streamed; use a "
           "model without them",
           file.name());
    }
    if (key == normalizer_key || key == denormalizer_key) {
      check_normalizer(file, cursor.position() - bytes, cursor.position());
    }
    if (key != piece_key) continue;
    census.text_bytes += bytes;
    if (++census.pieces > text::max_entries ||
        bytes > text::max_token_bytes + piece_framing_bytes) {
      fail(ErrorCode::bad_model, "{} is beyond the limit of {} pieces of {} bytes", file.name(),
           text::max_entries, text::max_token_bytes);
    }
  }
  // The normalizer is the last that every model has, so this finds a cut between two fields.
  if (census.pieces == 0 || normalizer_bytes == 0) ProtoCursor(file).refuse();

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
